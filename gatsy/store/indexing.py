"""Building the file that `index` reads, a part of the table at a time."""

from collections.abc import Iterable
from typing import IO

import numpy as np
import pyarrow as pa

from gatsy.arrays.batches import joined
from gatsy.names import loose
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.index import digest
from gatsy.store.index_file import Writer
from gatsy.store.neighbors import as_rows, read_encoded
from gatsy.store.serving_index import write_id_lines
from gatsy.store.tables import read_table

# pyarrow imports pandas, if it is there, at its first conversion. This is the import that a fork waits for.
pa.array([0]).to_numpy()


def write_index(store: Store, files: list[Json], file: IO[bytes]) -> None:
    writer = Writer(file)
    artists = read_table(store, files, paths.ARTISTS, ["id", "name", "popularity"])
    parts = read_encoded(store, files, ["artist", "neighbor", "score", "support", "confidence"])
    _write_lists(writer, joined(parts, 8 * artists.num_rows), artists["id"].combine_chunks())
    _write_artists(writer, artists)
    writer.finish()


def _write_lists(writer: Writer, parts: Iterable[pa.Table], ids: pa.Array) -> None:
    sizes = np.zeros(len(ids), np.int64)
    layout = np.zeros(len(ids), np.uint8)
    layouts: dict[str, int] = {}
    has_support = False

    for part in parts:
        artist, neighbor = as_rows(part, ids)
        has_support = "support" in part.column_names
        fields = [_narrowest(neighbor, "Hi"), part["score"].to_numpy()]
        if has_support:
            fields += [_narrowest(part["support"].to_numpy(), "BHi"), _narrowest(part["confidence"].to_numpy(), "ef")]

        entries = np.empty(part.num_rows, [("", field.dtype) for field in fields])
        for name, field in zip(entries.dtype.names or (), fields, strict=True):
            entries[name] = field
        writer.write(entries.view(np.uint8).data)

        counts = np.bincount(artist, minlength=len(ids))
        sizes += counts * entries.itemsize
        layout[counts > 0] = layouts.setdefault("=" + "".join(field.dtype.char for field in fields), len(layouts))

    writer.header |= {
        "layouts": list(layouts),
        "has_support": has_support,
        "listed": int(np.count_nonzero(sizes)),
    }
    writer.section("start", np.concatenate([[0], np.cumsum(sizes)]).tobytes())
    writer.section("layout", layout.tobytes())


def _narrowest(values: np.ndarray, kinds: str) -> np.ndarray:
    """As the first of these types that changes no value. numpy and `struct` have the same letters for them."""
    for kind in kinds[:-1]:
        narrow = values.astype(kind)
        if ((narrow == values) | np.isnan(values)).all():
            return narrow
    return values.astype(kinds[-1], copy=False)


def _write_artists(writer: Writer, artists: pa.Table) -> None:
    ids = artists["id"].to_pylist()
    names = artists["name"].to_pylist()
    texts = [text.encode() for label in zip(ids, names, strict=True) for text in label]
    start = writer.section("text", b"".join(texts))
    writer.section("text_start", np.cumsum([start, *map(len, texts)], dtype=np.int64).tobytes())
    write_id_lines(writer, texts[::2])

    by_fame = np.argsort(-artists["popularity"].to_numpy(), kind="stable").astype(np.int32)
    writer.section("by_fame", by_fame.tobytes())
    writer.section("by_id", _sorted_digests(ids))
    writer.section("by_name", _sorted_digests([loose(names[row]) for row in by_fame.tolist()]))


def _sorted_digests(texts: list[str]) -> bytes:
    digests = np.fromiter(map(digest, texts), np.uint64, len(texts))
    return np.sort(digests << np.uint64(32) | np.arange(len(texts), dtype=np.uint64)).tobytes()
