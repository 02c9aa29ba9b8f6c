"""A model's or a dataclass's JSON lists a set in an order that differs from one process to the next."""

import re
from typing import Any

from troupeflow.state.text import dumps
from troupeflow.state.typed.shapes import Shape
from troupeflow.state.values.tags import EXACT, PAIRS, plain

_SHAPE_OF_A_SET = re.compile(r'\["items","(?:frozen)?set"')


def has_inner_set(data: Any) -> bool:
    """Of `encode`'s data. A set that no object holds is stored in order."""
    return bool(_SHAPE_OF_A_SET.search(dumps(data)))


def in_one_order(data: Any) -> Any:
    """`plain`, the same for equal values in every process."""
    return with_sets_sorted(plain(data), data) if has_inner_set(data) else plain(data)


def with_sets_sorted(target: Any, data: Any) -> Any:
    """`target`, sorted wherever `encode`'s `data` has such a set. It is that data, or plain data of its form."""
    if isinstance(data, list) and isinstance(target, list) and len(data) == len(target):
        return list(map(with_sets_sorted, target, data))
    if not isinstance(data, dict):
        return target
    if PAIRS in data and target is not data:
        data = dict(zip(plain(data), (item for _, item in data[PAIRS]), strict=False))
    if EXACT not in data:
        return {k: with_sets_sorted(it, data.get(k)) for k, it in target.items()} if type(target) is dict else target
    exact, shown = data[EXACT], data["data"] if target is data else target
    if "container" in exact:
        shown = with_sets_sorted(shown, data["data"])
        if target is not data and exact["container"] != "tuple" and isinstance(shown, list):
            shown = sorted(shown, key=dumps)
    else:
        shown = _by_shape(shown, exact["shape"], exact.get("classes", []))
    return data | {"data": shown} if target is data else shown


def _by_shape(shown: Any, shape: Shape, classes: list[dict[str, Any]]) -> Any:
    match shape:
        # In a set that another process wrote, an item may stand where one of another length does here.
        case ["items", container, _, shapes] if isinstance(shown, list) and shapes:
            items = [_by_shape(item, shapes[n % len(shapes)], classes) for n, item in enumerate(shown)]
            return sorted(items, key=dumps) if container in ("set", "frozenset") else items
        case ["keyed", _, pairs] if isinstance(shown, dict):
            return {key: _by_shape(it, pairs.get(key, [None] * 2)[1], classes) for key, it in shown.items()}
        case ["object", index, {"root": root}, _] if list(classes[index]["fields"]) == ["root"]:
            is_a_field = isinstance(shown, dict) and list(shown) == ["root"]
            return {"root": _by_shape(shown["root"], root, classes)} if is_a_field else _by_shape(shown, root, classes)
        case ["object", index, fields, rest] if isinstance(shown, dict):
            aliases = classes[index].get("aliases", {})
            shapes = {aliases.get(name, name): inner for name, inner in fields.items()} | rest.get("extra", {})
            return {key: _by_shape(item, shapes.get(key), classes) for key, item in shown.items()}
        case ["object", index, fields, _] if isinstance(shown, list) and len(shown) == len(classes[index]["fields"]):
            names = classes[index]["fields"]
            return [_by_shape(item, fields.get(name), classes) for name, item in zip(names, shown, strict=True)]
    return shown
