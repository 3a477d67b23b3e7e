"""What a pair's score is made of, from the few files of a run that hold the pair."""

from gatsy.explore.run_table import RunTable
from gatsy.reader import LONGEST_LIST
from gatsy.scoring.stored import read_pair_scorer
from gatsy.store import paths
from gatsy.store.base import Json
from gatsy.store.lists import allowed_folder
from gatsy.store.tables import read_rows_of, under


def explain_pair(table: RunTable, a: str, b: str) -> Json:
    record = table.record
    sources = _sources(table, table.row(a), table.row(b))
    measures = {name: source["measure"] for name, source in sources.items()}
    terms = read_pair_scorer(table.store, record, (a, b), (table.row(a), table.row(b)), measures).explain_pair(0, 1)
    if not under(record["files"], paths.BIAS):
        del terms["popularity"]

    mine = table.similar(a, LONGEST_LIST)
    theirs = {each.artist for each in table.similar(b, LONGEST_LIST)}
    rank, listed = next(((rank, each) for rank, each in enumerate(mine, 1) if each.artist == b), (None, None))
    rules = [kind for kind in ("ban", "pin") if {a, b} in map(set, record.get("rules", {}).get(kind, []))]
    if listed and (rules or record["score"]["corrected"]):
        terms["pin" if rules else "paths"] = listed.score - sum(terms.values())

    return {
        "run_id": table.run_id,
        "artist": table.label(table.row(a)),
        "neighbor": table.label(table.row(b)),
        "rank": rank,
        "score": sum(terms.values()),
        "support": listed and listed.support,
        "confidence": listed and listed.confidence,
        "terms": terms,
        "sources": sources,
        "common_neighbors": [{"artist": each.artist, "name": each.name} for each in mine if each.artist in theirs],
        "rules": rules,
    }


def _sources(table: RunTable, i: int, j: int) -> dict[str, Json]:
    """What each source's stored lists say of the pair."""
    files = table.record["files"]
    found = {}
    for name in table.record["sources"]:
        folder = paths.of_source(allowed_folder(files, name), name)
        if under(files, folder):
            edge = _edge(table, folder, i, j)
            # The count is the same in both directions.
            either = edge or _edge(table, folder, j, i) or {}
            found[name] = {"measure": edge and edge["score"], "shared_contexts": either.get("shared") or None}
    return found


def _edge(table: RunTable, folder: str, artist: int, neighbor: int) -> Json | None:
    edges = read_rows_of(table.store, table.record["files"], folder, artist)
    return next((edge for edge in edges if edge["neighbor"] == neighbor), None)
