"""Which of an input's columns to read, and finding them among those that it has."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import pyarrow as pa

from gatsy.config.fields import Sql
from gatsy.config.tables import PATH_COLUMNS, Table
from gatsy.errors import InputError, plain, suggest
from gatsy.ingest.accounting import BOOKKEEPING
from gatsy.ingest.files import Piece
from gatsy.ingest.showing import listed, plainly_columns

# These roles keep the numbers and times of a typed input. All others are read as text.
NUMERIC_ROLES = ("weight", "position", "time", "played_ms", "played_seconds", "values", "pages", "votes")
# Spark is slow with thousands of columns, so a reader puts a row's features in this one.
FEATURES = "_features"


@dataclass(frozen=True)
class Request:
    """What to read from an input."""

    place: str
    spec: Table
    for_sql: tuple[str, ...] = ()
    """The columns that `where` and the expressions read."""
    types: dict[str, pa.DataType] = field(default_factory=dict)
    """Of the columns that are not plain text."""

    def settings(self) -> dict[str, str]:
        """Each column to read, with the setting that asks for it."""
        mapped = {
            column: f"{self.place}.columns.{role}"
            for role, columns in self.spec.columns.roles().items()
            for column in columns
            if not isinstance(column, Sql)
        }
        return dict.fromkeys(self.for_sql, f"the SQL of {self.place}") | mapped

    def features(self) -> list[str]:
        """The columns that are read into FEATURES."""
        columns = self.spec.columns.roles().get("values", [])
        return columns if len(columns) > 1 and not any(isinstance(each, Sql) for each in columns) else []

    def mapping(self) -> dict[str, str]:
        """From `artist`, `context_0`, `context_1` and so on to the column or expression that gives each."""
        roles = self.spec.columns.roles() | ({"values": [FEATURES]} if self.features() else {})
        return {
            role if len(columns) == 1 else f"{role}_{number}": column
            for role, columns in roles.items()
            for number, column in enumerate(columns)
        }

    def schema(self) -> pa.Schema:
        """Of what a reader gives, without its bookkeeping."""
        columns = [*self.for_sql, *(each for each in self.mapping().values() if not isinstance(each, Sql))]
        return pa.schema({column: self.types.get(column, pa.string()) for column in columns})

    def schema_with_bookkeeping(self) -> pa.Schema:
        return pa.schema([*self.schema(), *BOOKKEEPING])


def fold(name: str) -> str:
    return re.sub(r"[\s_\ufeff\u200b-]+", "", name).casefold()


def find(wanted: Collection[str], present: Collection[str]) -> dict[str, list[str]]:
    """For each wanted column, the names that equal it; failing that, those that differ only in case and spacing."""
    by_fold = defaultdict(list)
    for name in present:
        by_fold[fold(name)].append(name)
    alike = {column: by_fold[fold(column)] for column in wanted}
    return {column: [name for name in names if name == column] or names for column, names in alike.items()}


def resolve(settings: dict[str, str], present: Collection[str], origin: str, are_names: bool) -> dict[str, str]:
    """Each wanted column's name in the input. Unless those `present` surely `are_names`, they could be data."""
    found = find(settings, present)
    if missing := [column for column, names in found.items() if not names][:5]:
        first, *others = missing
        shown = list(present) if are_names else plainly_columns(present, settings)
        lines = [
            f'{settings[first]} is "{first}", but {origin} has no such column.',
            f"It has: {listed(shown, present)}.{suggest(first, shown)}",
            *(f'Nor has it "{column}", for {settings[column]}.{suggest(column, shown)}' for column in others),
        ]
        raise InputError("\n".join(map(plain, lines)))
    for column, names in found.items():
        if len(names) > 1:
            raise InputError(
                f'{settings[column]} is "{column}", but {origin} has {len(names)} such columns. Rename one.'
            )
    return {column: names[0] for column, names in found.items()}


def path_columns(piece: Piece) -> dict[str, str]:
    """Columns that come from where a file is, not from what it holds."""
    values = piece.label, os.path.splitext(piece.file.name)[0], os.path.dirname(piece.label) or "."
    return piece.file.partitions | dict(zip(PATH_COLUMNS, values, strict=True))
