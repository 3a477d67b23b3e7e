"""A copy's files and its manifest. A file that is not named here is not copied."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import to_list_array
from gatsy.config.privacy import pair_floor
from gatsy.errors import GatsyError
from gatsy.release.stripped.graph import StrippedGraph, with_column
from gatsy.release.stripped.ranking import find_lists, read_stripped_scorer
from gatsy.scoring.scorer import Scorer
from gatsy.store import paths
from gatsy.store.attempts import Attempt
from gatsy.store.base import Json, to_json
from gatsy.store.degrees import degree_statistics
from gatsy.store.left_out import LeftOut, left_out_table
from gatsy.store.lists import places
from gatsy.store.names import ids_from_names, read_names, storable_names
from gatsy.store.tables import read_file, under, write_table

_SHARD_ARTISTS = 16_384
# The model has no parameter for any one artist.
_UNCHANGED = (paths.WEIGHTS, paths.METRICS)


class NothingLeft(GatsyError):
    """No list rests on enough listeners."""


def write_copy(attempt: Attempt, original: Json, min_listeners: int) -> Json:
    """Write the copy's files, and return its manifest."""
    graph = StrippedGraph(attempt.store, original, min_listeners)
    scorer = read_stripped_scorer(graph)
    files, listed = _write_lists(attempt, graph, scorer)
    if not listed:
        raise NothingLeft(f"none of its lists has enough listeners for --min-listeners {min_listeners}.")

    degree = graph.degrees()
    statistics = degree_statistics(degree)
    files.append(write_table(attempt, paths.ARTISTS, 0, _artists(graph, degree)))
    files.append(attempt.write(paths.STATISTICS, to_json(statistics)))
    for folder, parts in (*_graph_tables(graph), *_name_tables(graph), *_model_tables(graph, scorer)):
        files += [write_table(attempt, folder, number, part) for number, part in enumerate(parts)]
    for file in original["files"]:
        if (path := paths.within_run(file["path"])) in _UNCHANGED:
            files.append(attempt.write(path, read_file(attempt.store, file)))

    config = original["config"]
    note = f"This is {original['run_id']} without the artists of fewer than {min_listeners} listeners, and rare pairs."
    return original | {
        "run_id": attempt.run_id,
        "base_run_id": attempt.run_id,
        "requested_id": original.get("requested_id", original["run_id"]),
        "config": config | {"graph": config["graph"] | {"min_listeners": min_listeners}},
        "sources": {name: _account(graph, name, account) for name, account in original["sources"].items()},
        "statistics": statistics,
        "network": None,
        "rows": {name: sum(file["rows"] for file in under(files, name)) for name in original["rows"]},
        "artists": listed,
        "notes": [note],
        "files": sorted(files, key=lambda file: file["path"]),
    }


def _write_lists(attempt: Attempt, graph: StrippedGraph, scorer: Scorer) -> tuple[list[Json], int]:
    """The neighbors' and embeddings' files, and how many artists have a list."""
    ids = graph.artists["id"].filter(graph.kept)
    is_allowed = graph.artists["allowed"].to_numpy()[graph.kept]
    files = []
    listed = 0
    for start in range(0, len(ids), _SHARD_ARTISTS):
        rows = range(start, min(start + _SHARD_ARTISTS, len(ids)))
        artist, neighbor, score = find_lists(scorer, rows, graph.config.neighbors.k, is_allowed)
        if not len(artist):
            continue

        rank = (places(artist) + 1).astype(np.int16)
        lists = pa.table({"artist": ids.take(artist), "rank": rank, "neighbor": ids.take(neighbor), "score": score})
        files.append(write_table(attempt, paths.NEIGHBORS, start, lists))

        owners = artist[rank == 1]
        listed += len(owners)
        if scorer.embeddings.shape[1]:
            vectors = pa.table({"artist": ids.take(owners), "embedding": to_list_array(scorer.embeddings[owners])})
            files.append(write_table(attempt, paths.EMBEDDINGS, start, vectors))
    return files, listed


def _artists(graph: StrippedGraph, degree: np.ndarray) -> pa.Table:
    table = graph.artists
    for name, rare in graph.rare.items():
        listeners = table[f"contexts.{name}"].to_numpy()
        table = with_column(table, "popularity", table["popularity"].to_numpy() - listeners * rare)
        table = with_column(table, f"contexts.{name}", listeners * ~rare)
    return with_column(graph.renumbered(table, "index"), "degree", degree)


def _account(graph: StrippedGraph, name: str, account: Json) -> Json:
    """Its rows stay as they were counted: how many the rare artists had is not stored."""
    if name not in graph.rare:
        return account
    artists = int(graph.present(name).sum())
    return account | {"artists": artists, "rare_artists": account["rare_artists"] + account["artists"] - artists}


Tables = Iterator[tuple[str, Iterable[pa.Table]]]


def _graph_tables(graph: StrippedGraph) -> Tables:
    for name in graph.config.sources:
        for folder in (paths.EDGES, paths.ALLOWED_EDGES):
            yield paths.of_source(folder, name), graph.edges(folder, name)
    for folder in (paths.VOTES, *(paths.of_source(paths.FEATURES, name) for name in graph.config.sources)):
        yield folder, (graph.renumbered(part, "artist") for part in graph.parts(folder))


def _name_tables(graph: StrippedGraph) -> Tables:
    ids = graph.artists["id"].combine_chunks()
    kept = ids.filter(graph.kept)
    gone = graph.artists.filter(~graph.kept).select(["id", "name"]).to_pylist()
    yield paths.LEFT_OUT, [left_out_table(LeftOut(each["id"], each["name"], "too few listeners") for each in gone)]

    floor = max(pair_floor(graph.config.sources[name], graph.min_listeners) for name in graph.rare)
    names = storable_names(read_names(graph.store, graph.original), kept, ids.filter(graph.withheld), floor)
    yield paths.NAMES, filter(len, [names])

    made = pa.array(ids_from_names(graph.store, graph.original), pa.string())
    yield paths.NAME_IDS, filter(len, [pa.table({"id": made.filter(pc.is_in(made, kept))})])


def _model_tables(graph: StrippedGraph, scorer: Scorer) -> Tables:
    ids = graph.artists["id"].combine_chunks()
    if under(graph.original["files"], paths.BIAS):
        yield paths.BIAS, [pa.table({"values": to_list_array(scorer.bias[:, None])})]

    # These have a row for each artist, in order.
    for folder in (
        paths.GENRES,
        paths.NETWORK_INPUTS,
        *(paths.of_source(paths.FACTORS, name) for name in graph.config.sources),
    ):
        yield folder, _rows_of(graph.parts(folder), graph.kept)

    # A rare artist's place on the map, and its held-out score, come from its listeners.
    points = (part.filter(~graph.withheld[part["index"].to_numpy()]) for part in graph.parts(paths.MAP))
    yield paths.MAP, (graph.renumbered(part, "index") for part in points)
    common = ids.filter(~graph.withheld)
    yield paths.QUALITY, (part.filter(pc.is_in(part["artist"], common)) for part in graph.parts(paths.QUALITY))


def _rows_of(parts: Iterator[pa.Table], kept: np.ndarray) -> Iterator[pa.Table]:
    start = 0
    for part in parts:
        yield part.filter(kept[start : start + part.num_rows])
        start += part.num_rows
