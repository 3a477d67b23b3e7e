"""Numbers with either decimal mark, grouped or not."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import is_number, matching, texts
from gatsy.errors import InputError

_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def _clues(mark: str, other: str) -> tuple[str, str]:
    """Numbers in which `mark` can only be the decimal mark, and those in which it may group thousands."""
    certain = (
        rf"^[+-]?(\d*[{mark}](\d{{1,2}}|\d{{4,}}|\d+[eE][+-]?\d+)|(0?|\d{{4,}})[{mark}]\d+"
        rf"|\d{{1,3}}([{other}]\d{{3}})+([{mark}]\d+|[{other}]\d{{3}}))$"
    )
    return certain, rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


_CLUES = {
    **dict(zip(("point", "point or group"), _clues(".", ","), strict=True)),
    **dict(zip(("comma", "comma or group"), _clues(",", "."), strict=True)),
    "whole": r"^[+-]?\d+$",
}


def parse_numbers(cells: pa.Array, decimal: str | None, clues: dict[str, str]) -> np.ndarray:
    """float64, NaN where a cell is no number. Until `decimal` is settled a point is assumed, and clues kept."""
    if is_number(cells.type) or pa.types.is_boolean(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    text = texts(cells)
    if text.null_count < len(text) and pc.all(pc.ascii_is_decimal(text)).as_py():
        clues.setdefault("whole", "")
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)

    # Spaces and apostrophes can only group thousands.
    text = pc.replace_substring_regex(text, "(\\d)[ '\u2019\u00a0\u202f](\\d\\d\\d)", r"\1\2")
    text = pc.replace_substring(text, "\u2212", "-")
    if decimal is None:
        for clue, pattern in _CLUES.items():
            if clue not in clues and (found := matching(text, pattern)).any():
                clues[clue] = text[found.argmax()].as_py()

    mark, group = (",", ".") if decimal == "," else (".", ",")
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    grouped = matching(text, rf"^[+-]?\d{{1,3}}([{group}]\d{{3}})+([{mark}]\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring(text, group, ""), text)
    text = pc.replace_substring(text, mark, ".")
    return pc.if_else(matching(text, _PLAIN), text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def settle_decimal(place: str, clues: dict[str, str]) -> str:
    """The decimal mark that the whole input shows."""
    if "point" in clues or "comma" in clues:
        return "." if "point" in clues else ","
    # Whole numbers beside ones with exactly three decimals, and no others, look like grouped thousands.
    doubtful = clues.get("comma or group") or ("whole" in clues and clues.get("point or group"))
    if doubtful:
        raise InputError(
            f'{place}: the number "{doubtful}" may have three decimals or be grouped by thousands. '
            f'Set {place}.decimal to the decimal mark, "." or ",".'
        )
    return "."
