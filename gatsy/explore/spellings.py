"""The spellings that a run merged, and the credits that it split."""

from collections import defaultdict

from gatsy.names import loose
from gatsy.release.standing import look_up
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.names import read_names
from gatsy.store.tables import read_table


def merged_and_split(store: Store, record: Json, name: str | None = None) -> tuple[list[Json], list[Json]]:
    """The most frequent come first. With `name`, only those that hold it."""
    artists = read_table(store, record["files"], paths.ARTISTS, ["id", "name"])
    table = read_names(store, record).sort_by([("rows", "descending"), ("written", "ascending")])
    table = table.append_column("name", look_up(artists, table["artist"], "name"))

    spellings = defaultdict(list)
    credits = defaultdict(list)
    for row in table.to_pylist():
        if row["split"]:
            credits[row["written"], row["rows"]].append({"artist": row["artist"], "name": row["name"]})
        else:
            spellings[row["artist"], row["name"]].append({"written": row["written"], "rows": row["rows"]})

    wanted = loose(name or "")
    merged = [
        {"artist": artist, "name": own, "spellings": found}
        for (artist, own), found in spellings.items()
        if any(wanted in loose(text) for text in [own, *(each["written"] for each in found)])
    ]
    split = [
        {"written": written, "rows": rows, "artists": found}
        for (written, rows), found in credits.items()
        if wanted in loose(written)
    ]
    return merged, split
