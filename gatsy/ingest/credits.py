"""Which artists a cell credits. Only a whole source shows that, so the driver decides it for each distinct cell."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import resources
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import matching, re2_literal
from gatsy.names import loose

# Ends a name that came as an item of a list, which no separator cuts.
LISTED = "\x1f"
# Comes before the place, the count and the text of a name that stands for several ids.
JOINT = "\x1e"
CREDITS = pa.schema([("cell", pa.string()), ("spelling", pa.string()), ("name", pa.string()), ("rows", pa.int64())])

_FEATURING = re.compile(
    r"(?i)\s*[(\[]\s*(?:featuring|feat|ft)\b\.?|\s+(?:(?:featuring|feat|ft)\.\s*|(?:featuring|feat|ft)\s+)"
)
# Little Feat & Friends; 50 Ft. Wave; The Ft. Worth Symphony.
_NOT_FEATURING = re.compile(r"(?i)\blittle feat\b|^(?:\d+|the)\s+ft\b")
_AMONG_GUESTS = (", ", " & ", " and ")
# These also occur within names. Any other separator, such as ";", always cuts.
_SOFT = (",", "&", "+", "/", "and", "x", "with")
_SUFFIX = re.compile(r"(?i)(jr|sr|ii|iii|iv|inc|ltd|the)\.?")
_BACKING = re.compile(r"(?i)(the|his|her|their)\s|sons?$")
_YOUTUBE = " - Topic"


def credited(spellings: pa.Table, by_name: bool, separators: Sequence[str], bands: Iterable[str]) -> pa.Table:
    """A row for each artist of each distinct cell. `bands` are names that the other inputs know to be one artist's."""
    cells = spellings["spelling"].combine_chunks()
    table = pa.table([cells, cells, spellings["name"], spellings["rows"]], CREDITS)
    signs = [r"^\[", *map(_re2, separators)]
    if by_name:
        signs += [r"\bf(ea)?t", LISTED, f"{_YOUTUBE}$", *([","] if separators else [])]
    unusual = matching(cells, "(?i)" + "|".join(signs))
    if separators and not by_name:
        unusual |= matching(spellings["name"].combine_chunks(), r"^\[|\\")
    if not unusual.any():
        return table

    rows = table.filter(unusual).to_pylist()
    if by_name:
        splitter = NameSplitter(separators, bands, dict(zip(cells.to_pylist(), table["rows"].to_pylist(), strict=True)))
        found = [row | {"spelling": name} for row in rows for name in splitter.split(row["cell"])]
    else:
        splitter = NameSplitter(separators, bands, Counter(row["name"] for row in rows if row["name"]))
        found = [row | each for row in rows for each in _ids_with_names(row["cell"], row["name"], splitter)]
    return pa.concat_tables([table.filter(np.logical_not(unusual)), pa.Table.from_pylist(found, CREDITS)])


def credit_nobody(cells: pa.Array, separators: Sequence[str]) -> np.ndarray:
    """Which cells are an empty list, or separators alone."""
    only_separators = [f"(?:\\s|{_re2(each)})+" for each in separators if not any(map(str.isalnum, each))]
    return matching(cells, "^(?:" + "|".join([r"""\[\s*(''|"")?\s*\]""", *only_separators]) + ")$")


def with_joint_names_split(spellings: pa.Table) -> pa.Table:
    """A joint credit names its ids in order, if it can be cut into as many parts as there are ids."""
    names = spellings["name"].combine_chunks()
    joint = matching(names, f"^{JOINT}")
    if not joint.any():
        return spellings
    splitter = NameSplitter([*_AMONG_GUESTS, " x ", " with ", ";"], [], {})

    def own_name(marked: str) -> str | None:
        _, place, count, credit = marked.split(JOINT, 3)
        readings = (splitter.split(credit), splitter.cut_everywhere(credit))
        return next((each[int(place)] for each in readings if len(each) == int(count)), None)

    found = pa.array(map(own_name, names.filter(joint).to_pylist()), pa.string())
    return spellings.set_column(1, "name", pc.replace_with_mask(names, pa.array(joint), found))


def _ids_with_names(cell: str, names: str | None, splitter: "NameSplitter") -> list[dict[str, str | None]]:
    """The ids show how many artists the names are of."""
    ids = _listed(cell) or splitter.cut_everywhere(cell) or [cell]
    readings = []
    if names:
        readings = [_listed(names) or [_unescaped(names)], splitter.split(names), splitter.cut_everywhere(names)]
    fitting: Sequence[str | None] = next((each for each in readings if len(each) == len(ids)), [None] * len(ids))
    return [{"spelling": artist, "name": name} for artist, name in zip(ids, fitting, strict=True)]


@dataclass(frozen=True)
class _Chain:
    """Text that is cut at soft separators. Neighboring parts may yet be one band."""

    parts: list[str]
    between: list[str]

    def joined(self, start: int, stop: int) -> str:
        return "".join(self.parts[at] + self.between[at] for at in range(start, stop - 1)) + self.parts[stop - 1]


class NameSplitter:
    """Cuts credits into names. A hard separator always cuts; a soft one, such as "&", unless its sides are one band."""

    def __init__(self, separators: Sequence[str], bands: Iterable[str], rows: dict[str, int]) -> None:
        """`rows` says how often each of the source's cells occurs."""
        self._bands = {*map(loose, bands), *_well_known()}
        self._separators = list(separators)
        self._hard = [
            each for each in separators if each.strip().lower() not in _SOFT and not _FEATURING.fullmatch(each)
        ]
        self._soft = self._soft_separators(list(rows))
        # A writer that escapes the separator within names means every other one.
        self._escapes = any(f"\\{each.strip()}" in cell for each in self._soft for cell in rows)

        self._uses: Counter[str] = Counter()
        self._together: Counter[tuple[str, str]] = Counter()
        for cell, count in rows.items():
            for chain in self._chains(cell):
                keys = list(map(loose, chain.parts))
                self._uses.update(dict.fromkeys(keys, count))
                self._together.update(dict.fromkeys(pairwise(keys), count))
                # Whatever stands uncut somewhere is a band, also among another's guests.
                if len(keys) == 1 and any(each in chain.parts[0] for each in _AMONG_GUESTS):
                    self._bands.update(keys)

    def split(self, cell: str) -> list[str]:
        names = [name for chain in self._chains(cell) for name in self._rejoined(chain)]
        return [_unescaped(name).strip() for name in names if name.strip()] or [cell.removesuffix(LISTED)]

    def cut_everywhere(self, cell: str) -> list[str]:
        parts = _cut(cell, [each.strip() if each.strip() == "," else each for each in self._separators]).parts
        return [_unescaped(part).strip() for part in parts if part.strip()]

    def _soft_separators(self, cells: list[str]) -> list[str]:
        soft = [each for each in self._separators if each.strip().lower() in _SOFT]
        if any(map(_FEATURING.fullmatch, self._separators)):
            # Who writes "feat." between artists lists the others with commas.
            soft.append(", ")
        if "," not in soft:
            return soft
        # Where the file has a separator that names do not hold, a comma before a space is part of a name.
        spaced = sum(", " in cell for cell in cells)
        tight = sum(bool(re.search(r",[^\s\d]", cell)) for cell in cells)
        hard = sum(each in cell for each in self._hard for cell in cells)
        if tight and 4 * tight >= spaced:
            self._hard.append(",")
        if "," in self._hard or (hard and 4 * hard >= spaced):
            return [each for each in soft if each != ","]
        return soft

    def _chains(self, cell: str) -> list[_Chain]:
        items = [cell.removesuffix(LISTED)] if cell.endswith(LISTED) else _listed(cell)
        if items is None and self._hard and loose(cell) in self._bands and not re.search("[;|]", cell):
            return [_Chain([cell], [])]
        chains = []
        for item in items or _cut(cell, self._hard, tight=True).parts:
            main, *guests = self._main_and_guests(_without_channel(item.strip()))
            chains.append(_cut(main, [] if items else self._soft))
            chains += [_cut(each, _AMONG_GUESTS) for each in guests]
        return chains

    def _main_and_guests(self, credit: str) -> list[str]:
        masked = _NOT_FEATURING.sub(lambda words: "_" * len(words[0]), credit)
        signs = [sign for sign in _FEATURING.finditer(masked) if sign.start() and credit[sign.end() :].strip(" )]")]
        if not signs or loose(credit) in self._bands:
            return [credit]

        names = [credit[: signs[0].start()].rstrip(" ,")]
        for sign, following in zip(signs, [*signs[1:], None], strict=True):
            guests = credit[sign.end() : following.start() if following else None]
            # A bracket that opens before "feat." closes after the guests.
            names.append(re.split(r"[)\]]", guests)[0] if sign[0].strip()[0] in "([" else guests)
        return names

    def _rejoined(self, chain: _Chain) -> list[str]:
        names = []
        start = 0
        count = len(chain.parts)
        while start < count:
            longest = range(min(count, start + 5), start + 1, -1)
            stop = next((stop for stop in longest if loose(chain.joined(start, stop)) in self._bands), start + 1)
            while stop < count and self._are_one(chain, stop):
                stop += 1
            names.append(chain.joined(start, stop))
            start = stop
        return names

    def _are_one(self, chain: _Chain, at: int) -> bool:
        """Whether the part at this place belongs to the one before it."""
        tail = chain.parts[at].strip()
        by_comma = "," in chain.between[at - 1]
        if self._escapes and by_comma:
            return False
        if _SUFFIX.fullmatch(tail):
            return True

        keys = loose(chain.parts[at - 1]), loose(tail)
        together = self._together[keys]
        head_apart, tail_apart = (self._uses[key] - together for key in keys)
        if head_apart > 0 and tail_apart > 0:
            return False
        # Nick Cave & The Bad Seeds; Rain, Hail & Snow. But not Drake, The Weeknd.
        is_band_shaped = _BACKING.match(tail) and (not by_comma or head_apart <= 0)
        if tail_apart <= 0 and (is_band_shaped or (by_comma and re.search(r"(?i) (&|and) (?!the )", tail))):
            return True
        # Two that keep coming together, and hardly ever apart.
        return together >= 2 and together > 3 * max(head_apart, tail_apart)


def _cut(text: str, separators: Sequence[str], tight: bool = False) -> _Chain:
    """A backslash escapes a separator, and a comma between digits is none. With `tight`, nor is one before a space."""
    if not separators:
        return _Chain([text], [])
    comma = r",(?!\s)" if tight else ","
    choices = "|".join(comma if each == "," else re.escape(each) for each in sorted(separators, key=len, reverse=True))
    pieces = re.split(rf"(?i)(?<!\\)(?!(?<=\d),\d\d\d\s)({choices})", text)
    return _Chain(pieces[::2], pieces[1::2])


def _listed(cell: str) -> list[str] | None:
    """The items of a list that was saved as text, by Python or as JSON."""
    if re.match(r"""\[\s*u?['"]""", cell) and cell.endswith("]") and len(cell) < 10_000:
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return [item.strip() for item in ast.literal_eval(cell) if isinstance(item, str) and item.strip()] or None
    return None


def _without_channel(name: str) -> str:
    """YouTube names an artist's channel so, and files what it cannot attribute under Release."""
    return "Various Artists" if name == f"Release{_YOUTUBE}" else name.removesuffix(_YOUTUBE)


def _unescaped(name: str) -> str:
    return re.sub(r"\\([,;|&])", r"\1", name)


def _re2(separator: str) -> str:
    return re2_literal(separator.strip() or separator)


@cache
def _well_known() -> set[str]:
    lines = resources.files(__package__).joinpath("bands.txt").read_text("utf-8").splitlines()
    return {loose(line) for line in lines if not line.startswith("#")}
