"""An edition is a run's tables under editors' rules. It has a folder of its own, so the run stays as it was made."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.errors import InputError
from gatsy.release.rules import Rules
from gatsy.store import paths
from gatsy.store.attempts import EDIT, Attempt, settle
from gatsy.store.base import Json, Store
from gatsy.store.names import spellings_of
from gatsy.store.neighbors import IDS, mentions, read_encoded
from gatsy.store.pointer import now
from gatsy.store.tables import open_part, read_table, under, write_table


def edition(store: Store, manifest: Json, rules: Rules) -> str:
    """The id of the run's edition under these rules, made if need be. Without rules it is the run's own."""
    if rules.digest is None:
        return manifest["run_id"]
    artists = read_table(store, manifest["files"], paths.ARTISTS, ["id", "allowed"])
    rules = rules.by_id(spellings_of(store, manifest))
    run_id = paths.edition(manifest["run_id"], str(rules.digest))
    if settle(store, run_id, EDIT):
        return run_id

    attempt = Attempt(store, run_id, EDIT)
    editor = _Editor(rules, artists, manifest["config"]["neighbors"]["k"])
    try:
        edited = _write_tables(attempt, manifest["files"], editor)
    except Exception:
        # The winner deletes the other attempts' folders.
        if settle(store, run_id, EDIT):
            return run_id
        store.delete(attempt.folder)
        raise

    replaced = under(manifest["files"], paths.NEIGHBORS) + under(manifest["files"], paths.EMBEDDINGS)
    changes = {
        "run_id": run_id,
        "edited_at": now(),
        "rules": rules.model_dump() | {"pins_not_applied": editor.not_applied},
        "files": [file for file in manifest["files"] if file not in replaced] + edited,
    }
    attempt.finish(manifest | changes)
    return run_id


def _write_tables(attempt: Attempt, files: list[Json], editor: "_Editor") -> list[Json]:
    """A part that no rule touches is copied as it is."""
    written = []
    parts = under(files, paths.NEIGHBORS)
    encoded = read_encoded(attempt.store, files, list(IDS))
    for number, (record, ids) in enumerate(zip(parts, encoded, strict=True)):
        pins = editor.take_pins(before=parts[number + 1]["first"] if number + 1 < len(parts) else None)
        if pins or editor.touches(ids):
            edited = editor.apply(open_part(attempt.store, record).read(), pins)
            written.append(write_table(attempt, paths.NEIGHBORS, number, edited))
        else:
            written.append(attempt.copy(record, paths.part(paths.NEIGHBORS, number)))
    if not any(file["rows"] for file in written):
        raise InputError("the editors' rules leave no neighbors at all. Remove some with `gatsy rules`.")

    for number, record in enumerate(under(files, paths.EMBEDDINGS)):
        part = open_part(attempt.store, record)
        is_excluded = pc.is_in(part.read(["artist"])["artist"], editor.excluded)
        if pc.any(is_excluded).as_py():
            written.append(write_table(attempt, paths.EMBEDDINGS, number, part.read().filter(pc.invert(is_excluded))))
        else:
            written.append(attempt.copy(record, paths.part(paths.EMBEDDINGS, number)))
    return written


class _Editor:
    def __init__(self, rules: Rules, artists: pa.Table, k: int) -> None:
        self.k = k
        self.excluded = pa.array(rules.exclude, pa.string())
        self.banned: dict[str, set[str]] = defaultdict(set)
        for a, b in _both_ways(rules.ban):
            self.banned[a].add(b)

        named = artists.filter(pc.is_in(artists["id"], pa.array(rules.artists - set(rules.exclude), pa.string())))
        allowed = {row["id"]: row["allowed"] for row in named.to_pylist()}
        self.pinned: dict[str, list[str]] = {}
        self.not_applied = []
        for a, b in _both_ways(rules.pin):
            if a in allowed and allowed.get(b) and b not in self.banned.get(a, ()):
                self.pinned[a] = list(dict.fromkeys([*self.pinned.get(a, []), b]))
            else:
                self.not_applied.append([a, b])

    def take_pins(self, before: str | None) -> dict[str, list[str]]:
        """The waiting pins of the artists up to the next part's first. One that had no list is in no part yet."""
        return {artist: self.pinned.pop(artist) for artist in list(self.pinned) if before is None or artist < before}

    def touches(self, encoded: pa.Table) -> bool:
        """Whether an exclusion or a ban may change this part."""
        ruled = pa.concat_arrays([self.excluded, pa.array(list(self.banned), pa.string())])
        return mentions(encoded["artist"], ruled) or mentions(encoded["neighbor"], self.excluded)

    def apply(self, table: pa.Table, pins: dict[str, list[str]]) -> pa.Table:
        table = table.filter(~(pc.field("artist").isin(self.excluded) | pc.field("neighbor").isin(self.excluded)))
        touched = pc.is_in(table["artist"], pa.array([*pins, *self.banned], pa.string()))
        lists: dict[str, dict[str, Json]] = {artist: {} for artist in pins}
        for row in table.filter(touched).to_pylist():
            if row["neighbor"] not in self.banned.get(row["artist"], ()):
                lists.setdefault(row["artist"], {})[row["neighbor"]] = row

        rows = []
        for artist, listed in lists.items():
            rows += _with_pins(artist, listed, pins.get(artist, []))[: self.k]
        if lists or pc.any(touched).as_py():
            table = table.filter(pc.invert(touched))
            table = pa.concat_tables([table, pa.Table.from_pylist(rows, table.schema)]).sort_by("artist")

        sizes = table["artist"].value_counts().field(1).to_numpy()
        rank = np.arange(table.num_rows) - np.repeat(np.cumsum(sizes) - sizes, sizes) + 1
        return table.set_column(1, "rank", pa.array(rank.astype(np.int16)))


def _both_ways(pairs: list[list[str]]) -> list[list[str]]:
    return [each for pair in pairs for each in (pair, pair[::-1])]


def _with_pins(artist: str, listed: dict[str, Json], pins: list[str]) -> list[Json]:
    """One artist's rows, pins first. `listed` has them by neighbor."""
    # A pin takes the list's best score, so that scores still never rise with rank.
    best = max((row["score"] for row in listed.values()), default=0.0)
    unlisted = {"artist": artist, "rank": 0, "support": 0, "confidence": None}
    pinned = [listed.get(neighbor, unlisted) | {"neighbor": neighbor, "score": best} for neighbor in pins]
    return pinned + [row for neighbor, row in listed.items() if neighbor not in pins]
