"""Why an artist has no list."""

from gatsy.explore.run_table import RunTable
from gatsy.store import paths
from gatsy.store.left_out import find_left_out
from gatsy.store.runs import STRIPPED
from gatsy.store.tables import under

_REASONS = {
    "blocked": "it is blocked, as a placeholder or by the config's `block`.",
    "too few listeners": "it has too few listeners (see graph.min_listeners).",
    "too few contexts": "it is in too few contexts (see graph.min_contexts).",
    "in no source": "it was never seen in a source. Only the config's `artists` names it.",
}


def why_no_list(table: RunTable, written: str) -> str:
    """The reason, for an id or a name that has no list in the table."""
    index = table.index
    rows = [table.row(written)] if index.row(written) is not None else index.named(written)
    if rows:
        if index.artist(rows[0]) in table.record.get("rules", {}).get("exclude", []):
            return "it is excluded by an editors' rule (see `gatsy rules`)."
        return "it is in the graph, but no artist that may be its neighbor shares enough listeners or contexts with it."

    found = find_left_out(table.store, table.record["files"], written)
    if found is None:
        near = " or ".join(f'"{name}"' for name in table.resembling(written))
        return _why_unknown(table) + (f" Did you mean {near}?" if near else "")
    if target := found["merged_into"]:
        return f'it was merged into "{index.name(table.row(target))}", whose id is {target}.'
    return _REASONS[found["reason"]]


def _why_unknown(table: RunTable) -> str:
    # A stripped copy knows only whom `gatsy strip` took out.
    if under(table.record["files"], paths.LEFT_OUT) and STRIPPED not in table.run_id:
        return "it was never seen in a usable row of the inputs."
    return "it was never seen, or was left out. An earlier version of gatsy made this run, and did not record which."
