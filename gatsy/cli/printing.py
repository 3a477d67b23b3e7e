"""Output for people and for programs."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from gatsy.errors import plain


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}" if isinstance(value, float) else plain(str(value))


def print_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [list(map(_cell, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())
