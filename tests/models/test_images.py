"""A tool's image for a model that reads only text."""

import openai
import pytest
from langchain_core.messages import HumanMessage

from tests.support.model_server import ModelServer, Refuse, Say
from troupeflow import Agent, ModelError
from troupeflow.models.call import call_model

DEEPSEEK = Refuse(400, "messages[3]: unknown variant `image_url`, expected `text` at line 1 column 9")
IMAGE = {"type": "image", "base64": "aGk=", "mime_type": "image/png"}


def chart():
    """Draws the sales."""
    return [{"type": "text", "text": "Sales are 42."}, IMAGE]


def text_only(refusal=DEEPSEEK):
    def reply(request):
        return refusal if "aGk=" in request.text else "42." if request.tool_results else Say(calls=[("chart", {})])

    return ModelServer(reply)


@pytest.mark.parametrize(
    "refusal",
    [
        DEEPSEEK,
        Refuse(400, "Model do not support image input."),
        Refuse(400, "qwen3 is not a multimodal model"),
        Refuse(404, "No endpoints found that support image input"),
        Refuse(500, "image input is not supported"),
    ],
)
def test_the_model_gets_the_rest_of_the_result_and_is_told(refusal):
    with text_only(refusal) as server, pytest.warns(UserWarning, match="takes no images"):
        assert Agent("a", model=server.model(), tools=[chart]).run("t").output == "42."
    assert server.requests[2].tool_results == ["Sales are 42.\n(An image, which you cannot see. Say so if it matters.)"]


@pytest.mark.filterwarnings("ignore:The next model is tried")
def test_the_next_model_in_a_list_gets_the_image_first():
    with text_only() as first, ModelServer("I see 42.") as second:
        with pytest.warns(UserWarning, match="takes no images"):
            Agent("a", model=first.model(), tools=[chart]).run("t")
        assert Agent("a", model=[first.model(), second.model()], tools=[chart]).run("t").output == "I see 42."
    assert "aGk=" in second.requests[0].text


@pytest.mark.filterwarnings("ignore:The next model is tried")
def test_a_fallback_for_some_errors_gets_the_image_too():
    with text_only() as first, ModelServer("I see 42.") as second:
        model = first.model().with_fallbacks([second.model()], exceptions_to_handle=(openai.BadRequestError,))
        assert Agent("a", model=model, tools=[chart]).run("t").output == "I see 42."


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_gets_the_image_again(status):
    busy = Refuse(status, "All endpoints that support image input are busy.", headers={"Retry-After": "0"})
    with ModelServer([Say(calls=[("chart", {})]), busy, "I see 42."]) as server:
        Agent("a", model=server.model(), tools=[chart]).run("t")
    assert "aGk=" in server.requests[2].text


async def test_a_users_image_is_never_left_out():
    with text_only() as server, pytest.raises(ModelError, match="image_url"):
        await call_model(server.model(), [HumanMessage([IMAGE])])
    assert len(server.requests) == 1
