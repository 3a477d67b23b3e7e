"""What a look at an input's first files settles before any work starts: its layout, and its columns' types."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from gatsy.arrays.cells import is_list, is_number
from gatsy.config.fields import Sql, listed
from gatsy.config.load import presets
from gatsy.config.sources import BaseSource
from gatsy.config.tables import Table
from gatsy.ingest import formats
from gatsy.ingest.columns import FEATURES, NUMERIC_ROLES, Request, find, resolve
from gatsy.ingest.files import Piece
from gatsy.ingest.sql import columns_in, sql_of

Columns = dict[str, pa.DataType]
_PROBED_FILES = 4


def probe_files(pieces: list[Piece], request: Request) -> tuple[Request, list[str]]:
    """The request as the files can meet it, and their columns."""
    starts = [piece for piece in pieces if not piece.start and piece.file.size]
    # A few files from all over the input, and its last.
    chosen = starts[: -1 : len(starts) // _PROBED_FILES + 1] + starts[-1:]
    seen = [(piece, columns) for piece in chosen if (columns := formats.columns_of(piece, request))]
    request, present = fitted(request, [columns for _, columns in seen])
    for piece, columns in seen:
        if not formats.is_json(piece, request):
            resolve(request.settings(), columns, piece.file.path, formats.has_names(piece, request, columns))
    return request, present


def fitted(request: Request, seen: list[Columns]) -> tuple[Request, list[str]]:
    """The request with its preset's layout, the columns that its SQL reads, and their types."""
    request = fit_preset(request, seen)
    present = list(dict.fromkeys(name for columns in seen for name in columns))
    mapped = {names[0]: column for column, names in find(request.settings(), present).items() if names}
    # A column that is both mapped and used in SQL is read once, under the mapping's spelling.
    for_sql = [mapped.get(name, name) for sql in sql_of(request.spec) for name in columns_in(sql, present)]
    request = replace(request, for_sql=tuple(dict.fromkeys(for_sql)))

    roles = request.spec.columns.roles()
    as_text = {column for role in roles if role not in NUMERIC_ROLES for column in roles[role]}
    joined = roles["time"] if len(roles.get("time", ())) > 1 else []
    typed = {column for role in NUMERIC_ROLES for column in roles.get(role, ()) if not isinstance(column, Sql)}
    typed -= {*as_text, *joined}

    kinds: dict[str, list[pa.DataType]] = {column: [] for column in request.settings()}
    for columns in seen:
        for column, names in find(kinds, columns).items():
            kinds[column] += [columns[name] for name in names]
    types = {column: _common(found, column in typed) for column, found in kinds.items()}
    if features := request.features():
        types[FEATURES] = pa.list_(_common([types[column] for column in features], True))
    return replace(request, types=types), present


def _common(kinds: list[pa.DataType], typed: bool) -> pa.DataType:
    """One type for a column that the files give in these. Unless it is `typed`, numbers and times are text too."""
    if any(map(is_list, kinds)):
        return pa.list_(_common([kind.value_type if is_list(kind) else kind for kind in kinds], typed))
    kinds = [kind for kind in kinds if not pa.types.is_null(kind)]
    if typed and kinds and all(map(is_number, kinds)):
        return pa.float64()
    if typed and kinds and all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in kinds):
        return pa.timestamp("us", "UTC")
    return pa.string()


def may_choose_sql(spec: Table) -> bool:
    preset = presets().get(getattr(spec, "preset", None) or "", {})
    return any(isinstance(choice, dict) for choices in preset.get("choices", {}).values() for choice in choices)


def fit_preset(request: Request, seen: list[Columns]) -> Request:
    """The request with, for each role that the user has left to the preset, the first choice that the input has."""
    source = request.spec
    if not isinstance(source, BaseSource) or not source.preset:
        return request

    def has(choice: Any, enough: Callable[[Iterable[bool]], bool]) -> bool:
        if isinstance(choice, dict):
            # Records may lack an optional field, but an expression needs to know its type.
            typed = [name for columns in seen for name, kind in columns.items() if not pa.types.is_null(kind)]
            return all(find(re.findall("`([^`]+)`", choice["sql"]), typed).values())
        return choice is None or enough(all(find(listed(choice), columns).values()) for columns in seen)

    def choose(role: str, choices: list[Any]) -> Any:
        found = [choice for choice in choices if has(choice, all)]
        if columns := list(filter(None, found)):
            return columns[0]
        # A listener that any file names is never passed over.
        if role == "user" and (in_some := [choice for choice in choices if has(choice, any)]):
            return in_some[0]
        if found or (role == "name" and source.lookup):
            return None
        # The error will name this column as missing.
        return choices[-1] if isinstance(choices[0], dict) else choices[0]

    by_role = presets()[source.preset]["choices"]
    # A file that names no artist at all, such as an empty playlist, shows nothing of the layout.
    names = [choice for choice in by_role["name"] if isinstance(choice, str)]
    seen = [columns for columns in seen if any(find(names, columns).values())] or seen

    mapped = source.columns.model_dump()
    for role, choices in by_role.items():
        if listed(mapped[role]) == listed(choices[0]):
            mapped[role] = choose(role, choices)
    try:
        return replace(request, spec=source.model_copy(update={"columns": type(source.columns).model_validate(mapped)}))
    except ValidationError:
        return request


def require_values(piece: Piece, request: Request, empty: Collection[str]) -> None:
    """Explain columns without a single value, if the cause is a wrong name. JSON has no header to show it."""
    if empty and (columns := formats.columns_of(piece, request)):
        settings = {column: request.settings()[column] for column in empty}
        resolve(settings, columns, piece.file.path, formats.has_names(piece, request, columns))
