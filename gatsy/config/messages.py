"""pydantic's findings, reworded to name the place and the nearest valid choice."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from gatsy.errors import suggest


def explain(error: ValidationError, root: type[BaseModel]) -> str:
    lines: dict[str, str] = {}
    for found in error.errors():
        place, owner = _locate(found["loc"], root)
        lines.setdefault(place, _sentence(place or "the config", owner, dict(found)))
    return "\n".join(lines.values())


def _sentence(place: str, owner: type[BaseModel], found: dict[str, Any]) -> str:
    value = found["input"]
    context = found.get("ctx", {})
    match found["type"]:
        case "extra_forbidden":
            keys = list(owner.model_fields)
            return f"{place} is not a setting. There are: {', '.join(keys)}.{suggest(str(found['loc'][-1]), keys)}"
        case "missing":
            return f"{place} is missing."
        case "union_tag_not_found":
            return f"{place}.kind is missing."
        case "union_tag_invalid":
            return _choices(f"{place}.kind", context["tag"], context["expected_tags"])
        case "literal_error":
            return _choices(place, value, context["expected"])
        case "model_type" | "model_attributes_type" | "dict_type":
            return f"{place} should hold keys and values."
    remedy = found["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    # An address may hold a secret.
    shown = "" if isinstance(value, dict) or "@" in str(value) else f' is "{value}"'
    return f"{place}{shown}: {remedy[0].lower()}{remedy[1:]}."


def _choices(place: str, value: Any, expected: str) -> str:
    choices = re.findall(r"'([^']*)'", expected)
    return f'{place} is "{value}". It can be: {", ".join(choices)}.{suggest(str(value), choices)}'


def _locate(path: tuple[int | str, ...], root: type[BaseModel]) -> tuple[str, type[BaseModel]]:
    """The dotted place that a user would write, and the section that holds its last key."""
    keys: list[str] = []
    owner = root
    models = [root]  # What the next key may lie in. There are several where `kind` decides.
    named = False  # Whether the next key is a name of the user's choosing.
    for key in map(str, path):
        if named:
            keys.append(key)
            named = False
        elif len(models) > 1:
            # pydantic puts the kind in the path.
            models = [model for model in models if key in get_args(model.model_fields["kind"].annotation)]
        elif models and not key.isdigit():
            keys.append(key)
            owner = models[0]
            field = owner.model_fields.get(key)
            models = list(sections(field.annotation)) if field else []
            named = len(models) > 1
    return ".".join(keys), owner


def sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from sections(inner)
