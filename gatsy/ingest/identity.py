"""Who is who: the ids and names of all sources, as one sorted list of artists. Runs on the driver."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.config.schema import Block, Names
from gatsy.errors import InputError
from gatsy.ingest.blocking import blocked_artists, matches_a_pattern
from gatsy.ingest.credits import LISTED, credited, with_joint_names_split
from gatsy.ingest.occurrences import SPELLINGS, sum_spellings
from gatsy.ingest.translation import BLOCKED, Translation
from gatsy.names import name_key
from gatsy.store.names import NAMES

# Before a name that is someone else's id: the band 311 is not the artist whose id is 311.
_PREFIX = "name:"


@dataclass(frozen=True)
class Vocabulary:
    """The distinct cells in which an input names artists."""

    spellings: pa.Table
    by_name: bool
    separators: Sequence[str] | None = None
    """What stands between several artists. None for a list of artists, whose cells are never split."""


@dataclass(frozen=True)
class Identity:
    ids: pa.Array
    """Sorted. An artist's index is its place here."""
    names: pa.Array
    translations: dict[str, Translation]
    from_names: list[str]
    """The ids that were made from names."""
    spellings: pa.Table
    """What was merged and split, as in NAMES."""
    blocked: dict[str, pa.Table]
    """By place, the `id` and `name` of each artist whose credits there are blocked."""
    merged: dict[str, str]
    """From each alias, and the name that it had, to the id that it stands for."""


def identify(
    vocabularies: dict[str, Vocabulary], aliases: dict[str, str], rules: Names, block: Block, published: Sequence[str]
) -> Identity:
    """The vocabulary `artists`, if there is one, has the last word on names. `published` ids from names are kept."""
    credits = _credits(vocabularies, aliases, rules.whole)
    exact = {
        place: table.select(SPELLINGS.names) for place, table in credits.items() if not vocabularies[place].by_name
    }
    named = {place: table for place, table in credits.items() if place not in exact}

    renamed = _followed(aliases)
    names = _display_names(exact, renamed)
    of_name: dict[str, str] = {}
    from_names: list[str] = []
    if named:
        matcher = _NameMatcher(_key_with(rules.apart), _ids_by_use(exact, renamed), names, published)
        of_name = matcher.match(list(named.values()), aliases)
        from_names = matcher.made
    ids = {
        place: _replaced(table["spelling"].combine_chunks(), of_name if place in named else renamed)
        for place, table in credits.items()
    }

    everyone = pc.unique(pa.chunked_array(ids.values(), pa.string())).sort()
    shown = _replaced(everyone, names)
    kept = ~blocked_artists(everyone, shown, block)
    everyone = everyone.filter(kept)
    shown = shown.filter(kept)

    translations = {}
    blocked = {}
    recorded = []
    for place, table in credits.items():
        cells = table["cell"].combine_chunks()
        artists = pc.index_in(ids[place], everyone).fill_null(BLOCKED).to_numpy()
        if place in named and block.patterns:
            # A pattern may be meant for the whole credit, or for one of its artists.
            by_credit = matches_a_pattern(pc.utf8_rtrim(cells, LISTED), block.patterns)
            by_artist = matches_a_pattern(table["spelling"].combine_chunks(), block.patterns)
            artists = np.where(by_credit | by_artist, BLOCKED, artists)
        translations[place] = Translation.of(place, cells, artists)
        barred = pc.unique(ids[place].filter(artists == BLOCKED))
        blocked[place] = pa.table({"id": barred, "name": _replaced(barred, names)})
        if place in named and vocabularies[place].separators is not None:
            recorded.append(table.append_column("artist", ids[place]))

    merged = {alias: of_name.get(alias) or of_name.get(end, end) for alias, end in renamed.items()}
    merged = {names[alias]: end for alias, end in merged.items() if alias in names} | merged
    return Identity(everyone, shown, translations, from_names, _merged_and_split(recorded, names), blocked, merged)


def _credits(vocabularies: dict[str, Vocabulary], aliases: dict[str, str], whole: list[str]) -> dict[str, pa.Table]:
    """By place, a row for each artist of each distinct cell. The `whole` names are never cut."""
    vocabularies = {
        place: replace(each, spellings=with_joint_names_split(each.spellings)) for place, each in vocabularies.items()
    }

    def bands() -> Iterator[str]:
        yield from (*aliases, *aliases.values(), *whole)
        if listed := vocabularies.get("artists"):
            yield from listed.spellings["spelling" if listed.by_name else "name"].drop_null().to_pylist()
        for each in vocabularies.values():
            # A name beside one id is one artist's. Many logs give a track with guests its main artist's id, though.
            if not each.by_name and not each.separators:
                found = each.spellings["name"].drop_null()
                yield from found.filter(pc.invert(pc.match_substring_regex(found, r"(?i)\bf(ea)?t"))).to_pylist()

    return {
        place: each.spellings.add_column(0, "cell", each.spellings["spelling"])
        if each.separators is None
        else credited(each.spellings, each.by_name, each.separators, bands())
        for place, each in vocabularies.items()
    }


def _merged_and_split(tables: list[pa.Table], names: dict[str, str]) -> pa.Table:
    if not tables:
        return NAMES.empty_table()
    table = pa.concat_tables(tables)
    table = table.set_column(0, "written", pc.utf8_rtrim(table["cell"], LISTED))
    table = table.group_by(["written", "artist"], use_threads=False).aggregate([("rows", "sum")])
    written = table["written"].combine_chunks()
    artist = table["artist"].combine_chunks()

    counts = written.value_counts()
    split = pc.is_in(written, counts.field(0).filter(pc.greater(counts.field(1), 1)))
    respelled = artist.filter(pc.and_not(pc.not_equal(written, _replaced(artist, names)), split))
    worth_telling = pc.or_(split, pc.is_in(artist, respelled))
    return pa.table([written, artist, table["rows_sum"], split], NAMES).filter(worth_telling)


def _replaced(texts: pa.Array, replacements: dict[str, str]) -> pa.Array:
    if not replacements:
        return texts
    return pa.array([replacements.get(text, text) for text in texts.to_pylist()], pa.string())


def _followed(aliases: dict[str, str]) -> dict[str, str]:
    """Each alias with the end of its chain."""
    ends = {}
    for alias in aliases:
        seen = {alias}
        end = alias
        while aliases.get(end, end) != end:
            end = aliases[end]
            if end in seen:
                raise InputError(f'aliases: "{alias}" leads in a circle through "{end}". Remove one of those rows.')
            seen.add(end)
        ends[alias] = end
    return ends


def _by_use(tables: list[pa.Table]) -> pa.Table:
    """Spellings and names, the commonest first."""
    table = sum_spellings(tables)
    return table.sort_by([("rows", "descending"), ("spelling", "ascending"), ("name", "ascending")])


def _display_names(exact: dict[str, pa.Table], renamed: dict[str, str]) -> dict[str, str]:
    """An id's listed name, else its commonest, else that of an alias."""
    names: dict[str, str] = {}
    listed = [exact["artists"]] if "artists" in exact else []
    for tables in (listed, list(exact.values())):
        named = _by_use([table.drop_null() for table in tables])
        for artist, name in zip(named["spelling"].to_pylist(), named["name"].to_pylist(), strict=True):
            names.setdefault(artist, name)
    for alias in renamed.keys() & names.keys():
        names.setdefault(renamed[alias], names[alias])
    return names


def _ids_by_use(exact: dict[str, pa.Table], renamed: dict[str, str]) -> dict[str, str]:
    """Each id as written, with the id that it stands for."""
    tables = [table.set_column(1, "name", pa.nulls(table.num_rows, pa.string())) for table in exact.values()]
    written = _by_use(tables)["spelling"].to_pylist()
    return {artist: renamed.get(artist, artist) for artist in written}


def _key_with(apart: list[list[str]]) -> Callable[[str], str]:
    """Of names that are kept apart, the first keeps the usual key, and with it any spelling that is not listed."""
    exact = {name: f"={name}" if at else name_key(name) for group in apart for at, name in enumerate(group)}
    folded = {name.casefold(): key for name, key in reversed(exact.items())}
    return (lambda name: exact.get(name) or folded.get(name.casefold()) or name_key(name)) if exact else name_key


class _NameMatcher:
    """Finds each spelling's artist: the most used id of that name, else an id that is made from the name."""

    def __init__(
        self, key: Callable[[str], str], ids: dict[str, str], names: dict[str, str], published: Sequence[str]
    ) -> None:
        """`ids` are the exact ones as written, the most used first. `names` gains those of the ids that are made."""
        self._key = key
        self._ids = ids
        self._names = names
        self._published = published
        self.made: list[str] = []

    def match(self, tables: list[pa.Table], aliases: dict[str, str]) -> dict[str, str]:
        key = self._key
        owners: dict[str, str] = {}
        for written, artist in self._ids.items():
            owners.setdefault(key(self._names.get(written, written)), artist)
        targets = {key(target): target for target in aliases.values()}
        merged = _followed({key(alias): key(target) for alias, target in aliases.items()})
        owners |= {each: self._ids[target] for each, target in targets.items() if target in self._ids}

        uses: Counter[str] = Counter()
        for table in tables:
            for spelling, rows in zip(table["spelling"].to_pylist(), table["rows"].to_pylist(), strict=True):
                uses[spelling] += rows
        # "Beatles, The" is how a catalog sorts a name, not how to show it.
        ranked = sorted(uses, key=lambda each: (each.lower().endswith(", the"), -uses[each], each))
        keys = {spelling: key(spelling) for spelling in ranked}

        # Where two published ids have become one artist, the more used stays.
        earlier: dict[str, str] = {}
        for artist in sorted(self._published, key=lambda each: -uses[each]):
            if artist not in self._ids:
                spelling = artist.removeprefix(_PREFIX)
                earlier.setdefault(keys.get(spelling) or key(spelling), artist)

        for spelling, each in [*keys.items(), *((target, each) for each, target in targets.items())]:
            if each not in owners:
                owners[each] = earlier.get(each) or (_PREFIX + spelling if spelling in self._ids else spelling)
                self._names[owners[each]] = spelling
                self.made.append(owners[each])
        return {spelling: owners[merged.get(each, each)] for spelling, each in keys.items()}
