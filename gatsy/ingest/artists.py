"""The driver's table of artists, from the sources' spellings and the small inputs."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import present
from gatsy.arrays.hashing import hash_texts
from gatsy.errors import Damaged, InputError, plain, suggest
from gatsy.ingest.accounting import LINE, MALFORMED, ROW
from gatsy.ingest.blocking import placeholder_tags
from gatsy.ingest.identity import Identity, Vocabulary, identify
from gatsy.ingest.numbers import parse_numbers, settle_decimal
from gatsy.ingest.occurrences import count_spellings
from gatsy.ingest.run_inputs import RunInputs
from gatsy.ingest.showing import form
from gatsy.names import find_artists
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.names import ids_from_names, storable_names
from gatsy.store.pointer import read_manifest, read_pointer
from gatsy.store.runs import unprotected_sources
from gatsy.store.tables import read_table

_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


@dataclass(frozen=True)
class Artists:
    """Everyone whom an input names and who is not blocked."""

    inputs: RunInputs
    identity: Identity
    labels: dict[str, pa.Array]
    """`genre` and `split` for each artist, where they are mapped."""
    accounts: Json
    """The rows of the small inputs, for the manifest."""
    published: list[str]
    """The ids that earlier runs made from names."""

    @classmethod
    def gather(cls, inputs: RunInputs, vocabularies: dict[str, Vocabulary]) -> "Artists":
        """`vocabularies` are the sources', by place."""
        config = inputs.run.config
        by_name = any(each.by_name for each in vocabularies.values())
        published = _published_ids(inputs.run.store, config.graph.min_listeners) if by_name else []
        accounts = {}
        aliases = {}
        if config.aliases:
            table, counts, _ = inputs.small("aliases", ["alias", "artist"])
            aliases = _aliases(table)
            accounts["aliases"] = counts.summary()
        if not config.artists:
            identity = identify(vocabularies, aliases, config.names, config.block, published)
            return cls(inputs, identity, {}, accounts, published)

        key = "artist" if config.artists.columns.artist is not None else "name"
        listed, counts, _ = inputs.small("artists", [key])
        accounts["artists"] = counts.summary()
        spelling = listed[key].combine_chunks()
        name = listed["name"].combine_chunks() if key == "artist" and "name" in listed.column_names else None
        vocabulary = Vocabulary(count_spellings(spelling, name), key == "name")
        identity = identify(vocabularies | {"artists": vocabulary}, aliases, config.names, config.block, published)

        _, artist_of_row = identity.translations["artists"](hash_texts(spelling))
        row = pc.index_in(np.arange(len(identity.ids), dtype=np.int32), pa.array(artist_of_row))
        mapped = [role for role in ("genre", "split") if role in listed.column_names]
        labels = {role: listed[role].take(row).combine_chunks() for role in mapped}
        if "split" in labels:
            labels["split"] = _splits(labels["split"])
        return cls(inputs, identity, labels, accounts, published)

    def __len__(self) -> int:
        return len(self.identity.ids)

    def table(self, kept: np.ndarray) -> pa.Table:
        """The artists of the graph."""
        table = pa.table({"id": self.identity.ids, "name": self.identity.names, **self.labels}).filter(kept)
        table = table.add_column(0, "index", pa.array(np.arange(table.num_rows, dtype=np.int32)))
        table = table.append_column("hash", pa.array(hash_texts(table["id"].combine_chunks()).view(np.int64)))
        return table.append_column("allowed", pa.array(self._allowed(table)))

    def name_tables(self, artists: pa.Table, withheld: np.ndarray, fewest_rows: int) -> dict[str, pa.Table]:
        """By path: what was merged and split for the graph's artists, and the ids that later runs must keep.

        `withheld` marks those who have too few listeners in some source.
        """
        ids = artists["id"].combine_chunks()
        made = pa.array(self.identity.from_names, pa.string())
        kept = pc.unique(pa.chunked_array([made.filter(pc.is_in(made, ids)), pa.array(self.published, pa.string())]))
        tables = {
            paths.NAMES: storable_names(self.identity.spellings, ids, self.identity.ids.filter(withheld), fewest_rows),
            paths.NAME_IDS: pa.table({"id": kept}),
        }
        return {path: table for path, table in tables.items() if table.num_rows}

    def votes(self, artists: pa.Table) -> pa.Table:
        """Tag votes for the graph's artists, from which training makes genre labels."""
        place = "genres.votes"
        table, counts, read = self.inputs.small(place, ["artist", "tag"])
        if self.inputs.run.config.block.placeholders:
            junk = placeholder_tags(table["tag"].combine_chunks())
            counts.dropped["blocked"] += int(junk.sum())
            table = table.filter(~junk)
        found = find_artists(table["artist"].to_pylist(), artists["id"].to_pylist(), artists["name"].to_pylist())
        index = pa.array(found, pa.int32())

        votes = np.ones(table.num_rows)
        if "votes" in table.column_names:
            cells = table["votes"].combine_chunks()
            decimal = read.request.spec.decimal
            parse_numbers(cells, decimal, counts.clues)
            votes = parse_numbers(cells, decimal or settle_decimal(place, counts.clues), {})

        known = present(index)
        numeric = np.isfinite(votes)
        counts.dropped.update({"not in the graph": index.null_count, MALFORMED: int((known & ~numeric).sum())})
        for row in table.filter(known & ~numeric)[:3].to_pylist():
            cause = f'votes has the form "{form(row["votes"] or "")}", which is not a number'
            counts.examples.append({"row": row[ROW], "line": row[LINE], "cause": cause})
        read.check(counts)
        self.accounts[place] = counts.summary()
        return pa.table({"artist": index, "tag": pc.utf8_lower(table["tag"]), "votes": votes}).filter(known & numeric)

    def _allowed(self, artists: pa.Table) -> np.ndarray:
        only = self.inputs.run.config.neighbors.only
        if only is None:
            return np.ones(artists.num_rows, bool)

        key = "artist" if only.columns.artist is not None else "name"
        table, counts, read = self.inputs.small("neighbors.only", [key])
        ids = artists["id" if key == "artist" else "name"].to_pylist()
        found = find_artists(table[key].to_pylist(), ids, artists["name"].to_pylist())
        counts.dropped["not in the graph"] += found.count(None)
        read.check(counts)
        self.accounts["neighbors.only"] = counts.summary()
        return np.isin(np.arange(artists.num_rows), [index for index in found if index is not None])


def _published_ids(store: Store, min_listeners: int) -> list[str]:
    # A run cannot be compared with a damaged live one either, so it will go live only by force.
    with suppress(Damaged):
        if pointer := read_pointer(store)[0]:
            live = read_manifest(store, pointer["base_run_id"])
            ids = ids_from_names(store, live)
            if not unprotected_sources(live):
                return ids
            # Each run hands these ids on, and would keep the rare artists' names in the store for good.
            artists = read_table(store, live["files"], paths.ARTISTS, ["id", "popularity"])
            known = set(artists.filter(pc.field("popularity") >= min_listeners)["id"].to_pylist())
            return [artist for artist in ids if artist in known]
    return []


def _aliases(table: pa.Table) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for alias, artist in zip(table["alias"].to_pylist(), table["artist"].to_pylist(), strict=True):
        if aliases.setdefault(alias, artist) != artist:
            raise InputError(plain(f'aliases: "{alias}" stands for both "{aliases[alias]}" and "{artist}". Keep one.'))
    return aliases


def _splits(written: pa.Array) -> pa.Array:
    values = pc.utf8_lower(written).to_pylist()
    if wrong := sorted(set(values) - {None, *_SPLITS}):
        raise InputError(
            f'artists.columns.split holds "{wrong[0]}". It can hold: train, val, test.{suggest(wrong[0], _SPLITS)}'
        )
    return pa.array([_SPLITS.get(value) for value in values], pa.string())
