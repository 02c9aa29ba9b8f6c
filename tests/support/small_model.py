"""Real chat models as GGUF files.

SmolLM2-135M-Instruct is small enough for CI and far too weak to answer well. SmolLM3-3B is for the benchmark.
`python -m tests.support.small_model` fetches and converts the first, once, and prints the path.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


@dataclass(frozen=True)
class Original:
    """A model on the Hugging Face hub, and llama.cpp's names for its parts."""

    repository: str
    architecture: str
    tokenizer: str
    quantization: str
    weights: tuple[str, ...] = ("model.safetensors",)
    template: str | None = None
    """The chat template's file, if it is not in the tokenizer's settings."""

    def fetch(self, name):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(self.repository, name))


SMOLLM2 = Original("HuggingFaceTB/SmolLM2-135M-Instruct", "llama", "smollm", "Q8_0")
SMOLLM3 = Original(
    "HuggingFaceTB/SmolLM3-3B",
    "smollm3",
    "smaug-bpe",
    "Q4_0",
    weights=("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
    template="chat_template.jinja",
)


def small_model(original=SMOLLM2):
    folder = Path(os.environ.get("TROUPEFLOW_TEST_MODELS") or user_cache_path("troupeflow-tests"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{original.repository.partition('/')[2]}-{original.quantization}.gguf"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _convert(original, path.with_suffix(".part"))
            path.with_suffix(".part").rename(path)
    return path


def _convert(original, path):
    import gguf

    config, tokenizer, chat = (
        json.loads(original.fetch(f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, original.architecture)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    vocabulary = sorted(ids, key=ids.get)
    # llama.cpp leaves control tokens out of a reply, and <tool_call> must stay in.
    types = {
        text: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for text, token in added.items()
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(original.tokenizer)
    writer.add_token_list(vocabulary)
    writer.add_token_types([types.get(token, gguf.TokenType.NORMAL) for token in vocabulary])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(
        original.fetch(original.template).read_text("utf-8") if original.template else chat["chat_template"]
    )

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in (tensor for file in original.weights for tensor in _tensors(original.fetch(file))):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where Transformers rotates a head's two halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        name = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            # The embeddings are also the output layer, which suffers most from few bits.
            bits = gguf.GGMLQuantizationType["Q8_0" if name == "token_embd.weight" else original.quantization]
            writer.add_tensor(name, gguf.quantize(weights, bits), raw_dtype=bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(path):
    """Each BF16 tensor of a safetensors file as F32, of which BF16 is the upper half."""
    import numpy

    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, tensor in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, last = tensor["data_offsets"]
            halves = numpy.frombuffer(data, "<u2", (last - first) // 2, start + first)
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(tensor["shape"])


if __name__ == "__main__":
    print(small_model())
