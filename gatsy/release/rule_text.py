"""Adding and removing an item of a list in YAML text. Every other character stays, editors' comments included."""

import re
from typing import Any

import yaml


def with_item(text: str, key: str, item: Any) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    written = yaml.safe_dump([item], default_flow_style=True, allow_unicode=True, width=1 << 30).strip()[1:-1]
    name, items = _find(text, key)

    if name is None:
        start = text if not text or text.endswith("\n") else text + newline
        return f"{start}{key}:{newline}  - {written}{newline}"
    if not isinstance(items, yaml.SequenceNode):
        return _new_line(text, name.end_mark.index, f"{newline}{' ' * name.start_mark.column}  - {written}")
    if not items.flow_style:
        return _new_line(text, _end(items), f"{newline}{' ' * items.start_mark.column}- {written}")

    at = _end(items.value[-1]) if items.value else items.start_mark.index + 1
    return text[:at] + (", " if items.value else "") + written + text[at:]


def without_item(text: str, key: str, place: int) -> str:
    items = _find(text, key)[1]
    item = items.value[place]
    before = text[: item.start_mark.index]
    after = text[_end(item) :]

    if not items.flow_style:
        before = re.sub(r"-(\s*)\Z", "", before)
    elif comma := re.match(r"\s*, *", after):
        after = after[comma.end() :]
    else:
        before = re.sub(r", *\Z", "", before)

    # A line that held only the item goes too. One that has a comment keeps it.
    indent = re.search(r"(?m)^ *\Z", before)
    rest = re.match(r" *(\r?\n|\Z)", after)
    if indent and rest:
        return before[: indent.start()] + after[rest.end() :]
    return before + (after.lstrip(" ") if indent else after)


def _find(text: str, key: str) -> tuple[Any, Any]:
    """The nodes of the key and of its value, which know their places in the text."""
    root = yaml.compose(text, yaml.BaseLoader)
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    return next(((name, value) for name, value in pairs if name.value == key), (None, None))


def _end(node: Any) -> int:
    """A block's own end lies past the comments that follow it."""
    is_block = isinstance(node, yaml.SequenceNode) and not node.flow_style
    return _end(node.value[-1]) if is_block else node.end_mark.index


def _new_line(text: str, after: int, line: str) -> str:
    at = after + len(re.split(r"\r?\n", text[after:], maxsplit=1)[0])
    return text[:at] + line + text[at:]
