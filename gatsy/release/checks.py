"""Whether a run's files are whole and its tables keep their contract, and how they differ from the live ones."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.errors import Damaged
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.neighbors import decoded, down_to, is_shared, read_encoded
from gatsy.store.tables import NEIGHBORS, NEIGHBORS_0_2, read_file, read_parts, under

_TOP = 10
_TOP_COLUMNS = ["artist", "rank", "neighbor", "support", "confidence"]


def verify(store: Store, files: list[Json]) -> pa.Table:
    """Raise Damaged unless the files are whole and the tables keep their contract. Returns each list's top ten."""
    tables = under(files, paths.NEIGHBORS) + under(files, paths.EMBEDDINGS)
    for file in files:
        if file not in tables:
            read_file(store, file)
    _require_no_strays(store, files)

    tops = _check_tables(store, files)
    if not tops:
        raise Damaged("the run's neighbor table is empty.")
    return pa.concat_tables(tops)


def verify_files(store: Store, files: list[Json]) -> None:
    """Enough for a published run: it passed `verify` then, and still does if its files are the same."""
    for file in files:
        read_file(store, file)
    _require_no_strays(store, files)


def verify_edition(store: Store, edition: Json, base: Json) -> None:
    """Verify what an edition adds to `base`, the manifest of the verified run that it was made from."""
    shared = {file["path"] for file in base["files"]}
    copied = {file["sha256"] for file in base["files"]}
    own = [file for file in edition["files"] if file["path"] not in shared]
    verify_files(store, own)
    _check_tables(store, [file for file in own if file["sha256"] not in copied])


def _require_no_strays(store: Store, files: list[Json]) -> None:
    """A reader that globs a table's folder would see a stray file."""
    known = {file["path"] for file in under(files, paths.NEIGHBORS) + under(files, paths.EMBEDDINGS)}
    for folder in {path.rpartition("/")[0] for path in known}:
        if strays := set(store.keys(folder)) - known:
            raise Damaged(f"{store.address(min(strays))} is no part of the run. Remove it.")


def _check_tables(store: Store, files: list[Json]) -> list[pa.Table]:
    """Returns the top tens of each part that has rows."""
    embeddings = under(files, paths.EMBEDDINGS)
    for file, table in zip(embeddings, read_parts(store, files, paths.EMBEDDINGS, ["artist", "bias"]), strict=True):
        if "bias" in table.column_names and not np.isfinite(table["bias"].to_numpy()).all():
            raise Damaged(f"{store.address(file['path'])}: its biases are not finite.")

    tops = []
    last = schema = None
    for file, table in zip(under(files, paths.NEIGHBORS), read_parts(store, files, paths.NEIGHBORS), strict=True):
        schema = schema or (NEIGHBORS if "support" in table.column_names else NEIGHBORS_0_2)
        if table.num_rows:
            if fault := _column_fault(table, schema) or _order_fault(table, last):
                raise Damaged(f"{store.address(file['path'])}: {fault}.")
            tops.append(_top(table))
            last = table["artist"][-1].as_py()
    return tops


def _column_fault(table: pa.Table, schema: pa.Schema) -> str | None:
    if not table.schema.equals(schema) or any(table[name].null_count for name in schema.names if name != "confidence"):
        return "its columns are not those of a neighbor table"
    if schema.equals(NEIGHBORS_0_2):
        return None

    if (table["support"].to_numpy() < 0).any():
        return "a support is negative"
    confidence = table["confidence"].drop_null().to_numpy()
    return None if ((confidence >= 0) & (confidence <= 1)).all() else "a confidence is not between 0 and 1"


def _order_fault(table: pa.Table, last: str | None) -> str | None:
    artist = table["artist"]
    rank = table["rank"].to_numpy()
    score = table["score"].to_numpy()
    same = pc.equal(artist[1:], artist[:-1]).to_numpy()
    if pc.any(pc.less(artist[1:], artist[:-1])).as_py() or (last is not None and artist[0].as_py() <= last):
        return "it is not sorted by artist"
    if rank[0] != 1 or (rank[1:] != np.where(same, rank[:-1] + 1, 1)).any():
        return "its ranks do not count up from 1"
    if not np.isfinite(score).all() or (same & (score[1:] > score[:-1])).any():
        return "its scores are not finite and falling"
    return "an artist is its own neighbor" if pc.any(pc.equal(artist, table["neighbor"])).as_py() else None


def top_tens(store: Store, files: list[Json]) -> pa.Table:
    """The neighbor table down to rank 10, without its scores."""
    return pa.concat_tables(decoded(_top(part)) for part in read_encoded(store, files, _TOP_COLUMNS))


def listed_artists(tops: pa.Table) -> pa.Array:
    return tops["artist"].filter(pc.equal(tops["rank"], 1)).combine_chunks()


def _top(table: pa.Table) -> pa.Table:
    return down_to(table.select([name for name in _TOP_COLUMNS if name in table.column_names]), _TOP)


@dataclass(frozen=True)
class Change:
    against: str
    artists_before: int
    artists_added: int
    artists_lost: int
    top10_overlap: float | None
    """Of the old top tens of artists in both runs, the share that is in the new ones."""
    churn: float | None

    @classmethod
    def measure(cls, against: str, old: pa.Table, new: pa.Table) -> "Change":
        """From two runs' top tens."""
        before = listed_artists(old)
        after = listed_artists(new)
        staying = before.filter(pc.is_in(before, after))
        old = old.filter(pc.is_in(old["artist"], staying))
        overlap = churn = None
        if old.num_rows:
            overlap = round(float(is_shared(old, new).mean()), 4)
            churn = round(1 - overlap, 4)
        return cls(against, len(before), len(after) - len(staying), len(before) - len(staying), overlap, churn)
