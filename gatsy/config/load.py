"""YAML and overrides to a validated config."""

import json
import os
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from gatsy.config.messages import explain
from gatsy.config.schema import Config
from gatsy.errors import InputError, suggest

_DATA = (".csv", ".tsv", ".jsonl", ".parquet", ".gz", ".bz2", ".zst", ".xz", ".xlsx")


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to type, so that the id 007 and the column `no` survive."""

    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in found if tag.endswith((":null", ":merge"))]
        for first, found in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it is not text"
        line = f", line {mark.line + 1}," if mark else ""
        raise InputError(f"{origin}{line} is not valid YAML: {problem}.") from None


def presets() -> dict[str, dict[str, Any]]:
    return parse_yaml(resources.files(__package__).joinpath("presets.yaml").read_bytes(), "presets.yaml")


def load_config(path: str, overrides: Sequence[str] = ()) -> Config:
    """The config at `path`, after overrides such as `neighbors.k=200`."""
    if path.lower().endswith(_DATA):
        raise InputError(f"{path} is data, not a config. Write a YAML file with a `store`, and `sources` that name it.")
    try:
        with open(path, "rb") as file:
            tree = parse_yaml(file.read(), path)
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}.") from None
    if not isinstance(tree, dict):
        raise InputError(f"{path} should hold keys such as `store` and `sources`.")
    return validate(tree, overrides, os.path.dirname(os.path.abspath(path)))


def from_mapping(tree: Mapping[str, Any]) -> Config:
    """Relative paths start at the working folder. Values may be paths and dates."""
    return validate(json.loads(json.dumps(dict(tree), default=str)))


def frames_by_place(config: Config, data: Mapping[str, Any]) -> dict[str, Any]:
    """A key of `data` is a place in the config, such as `artists`; those of sources need no `sources.` before them."""
    unplaced = [place for place, spec in config.tables().items() if spec.needs_frame]
    frames = {}
    for key, frame in data.items():
        place = next((place for place in (f"sources.{key}", key) if place in unplaced), None)
        if place is None:
            keys = [place.removeprefix("sources.") for place in unplaced]
            raise InputError(
                f'data has "{key}", but the config has no such input without a `path` or `table`. '
                f"It has: {', '.join(keys) or 'none'}.{suggest(key, keys)}"
            )
        frames[place] = frame
    return frames


def validate(tree: dict[str, Any], overrides: Sequence[str] = (), folder: str = "") -> Config:
    for override in overrides:
        _override(tree, override)
    if isinstance(sources := tree.get("sources"), dict):
        tree["sources"] = {name: _with_preset(name, source) for name, source in sources.items()}
    try:
        return Config.model_validate(tree, context={"folder": folder})
    except ValidationError as error:
        raise InputError(explain(error, Config)) from None


def _override(tree: dict[str, Any], override: str) -> None:
    place, equals, value = override.partition("=")
    if not equals:
        raise InputError(f'"{override}" is not an override. Write key=value, such as neighbors.k=200.')
    # Spark's keys hold dots themselves.
    *parents, last = ["spark", place] if place.startswith("spark.") else place.split(".")
    for key in parents:
        if tree.get(key) is None:
            tree[key] = {}
        tree = tree[key]
        if not isinstance(tree, dict):
            raise InputError(f'cannot set {place}: "{key}" has no keys under it.')
    # Other text is taken as it is, since SQL and paths are seldom valid YAML.
    is_yaml = value in ("", "null") or value.startswith(("[", "{", "'", '"'))
    tree[last] = parse_yaml(value, place) if is_yaml else value


def _with_preset(name: str, source: Any) -> Any:
    """The source over its preset's options. Its `columns` amend the preset's, and its `where` adds to it."""
    if not isinstance(source, dict) or not source.get("preset"):
        return source
    known = presets()
    wanted = str(source["preset"])
    if wanted not in known:
        raise InputError(f'sources.{name}.preset is "{wanted}". It can be: {", ".join(known)}.{suggest(wanted, known)}')
    preset = known[wanted]
    if source.get("kind", preset["kind"]) != preset["kind"]:
        raise InputError(f'sources.{name}.kind must be "{preset["kind"]}" for the preset {wanted}.')

    # The download may have been renamed.
    preset["files"].append("*")
    layout = {role: choices[0] for role, choices in preset.pop("choices").items()}
    if not source.get("lookup"):
        layout.pop("track", None)
    if preset.get("where") and source.get("where"):
        source = source | {"where": f"({preset['where']}) and ({source['where']})"}
    columns = source.get("columns") or {}
    return preset | source | {"columns": layout | columns if isinstance(columns, dict) else columns}
