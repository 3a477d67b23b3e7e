"""What a run may store of its config. Text that may name a listener becomes a digest, or is withheld."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from gatsy.config.schema import Config
from gatsy.config.sources import Collections, Listens
from gatsy.config.tables import PATH_COLUMNS, Table

_DIGEST = "sha256:"
_WITHHELD = "/withheld"
# These say where and how a run is made and judged, not what it makes.
_UNFROZEN = ("store", "spark", "gates", "network")


def digest(text: str) -> str:
    return _DIGEST + hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def is_digest(text: str | None) -> bool:
    return (text or "").startswith(_DIGEST)


def paths_name_listeners(spec: Table, paths: Collection[str]) -> bool:
    """Whether the listener is mapped to a file's name, its folder or a partition."""
    if not isinstance(spec, Listens | Collections):
        return False
    columns = spec.columns.roles().get("user" if isinstance(spec, Listens) else "context", [])
    # An expression may read any of the names in it.
    names = [name for column in columns for name in (column, *re.findall(r"\w+", column))]
    return any(name in PATH_COLUMNS or any(f"/{name}=" in path for path in paths) for name in names)


def stored_tree(config: Config) -> dict[str, Any]:
    tree = _with_sql(config.model_dump(mode="json"), lambda sql: sql if is_digest(sql) else digest(sql))
    for name, source in config.sources.items():
        if source.path and paths_name_listeners(source, source.path):
            tree["sources"][name]["path"] = [_WITHHELD]
    return tree


def restored_config(stored: dict[str, Any], given: Config) -> Config:
    """The stored config, with what it withholds or never held taken from the given one."""
    texts: dict[str, str] = {}
    _with_sql(given.model_dump(mode="json"), lambda sql: texts.setdefault(digest(sql), sql))
    tree = _with_sql(stored, lambda sql: texts.get(sql, sql))
    for name, source in given.sources.items():
        if source.path and tree["sources"].get(name, {}).get("path") == [_WITHHELD]:
            tree["sources"][name]["path"] = source.path
    return Config.model_validate(tree | {key: getattr(given, key) for key in _UNFROZEN})


def _with_sql(node: Any, change: Callable[[str], str]) -> Any:
    """A copy in which each `where` and each expression is changed."""
    if isinstance(node, list):
        return [_with_sql(each, change) for each in node]
    if not isinstance(node, dict):
        return node
    return {
        key: change(value) if key in ("where", "sql") and isinstance(value, str) else _with_sql(value, change)
        for key, value in node.items()
    }


def changed_settings(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """The places, such as `graph.k`, at which two stored configs differ."""
    # Another version may have stored a setting in another form, or not at all.
    trees = [Config.model_validate(tree).model_dump(mode="json", exclude={"store"}) for tree in (before, after)]
    return list(_differences(trees[0], trees[1], ""))


def _differences(before: Any, after: Any, place: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences(before.get(key), after.get(key), f"{place}.{key}".lstrip("."))
    elif before != after:
        yield place
