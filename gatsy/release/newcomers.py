"""Who has entered a well-known artist's top ten. That is where accounts that steer a list would show."""

import pyarrow as pa
import pyarrow.compute as pc

from gatsy.release.checks import listed_artists
from gatsy.release.standing import among, look_up
from gatsy.store.base import Json

_SHOWN = 100


def find_newcomers(artists: pa.Table, before: pa.Table, after: pa.Table) -> Json:
    """From two runs' top tens. First come those that are least known, relative to the artist whose list it is."""
    listed_before = listed_artists(before)
    watched = artists.filter((pc.field("group") == "head") & among("id", listed_before))["id"]
    is_watched = among("artist", watched)
    old = before.filter(is_watched).select(["artist", "neighbor"])
    new = after.filter(is_watched).join(old, ["artist", "neighbor"], join_type="left anti")

    own, other = (look_up(artists, new[end], "popularity").to_numpy() for end in ("artist", "neighbor"))
    new = new.append_column("ratio", pa.array((other + 1) / (own + 1)))
    shown = new.sort_by([("ratio", "ascending"), ("rank", "ascending"), ("artist", "ascending")])[:_SHOWN]

    columns = {
        "artist": look_up(artists, shown["artist"], "name"),
        "neighbor": look_up(artists, shown["neighbor"], "name"),
        "group": look_up(artists, shown["neighbor"], "group"),
        "had_a_list": pc.is_in(shown["neighbor"], listed_before),
        **{name: shown[name] for name in ("rank", "support", "confidence") if name in shown.column_names},
    }
    return {"watched": len(watched), "count": new.num_rows, "shown": pa.table(columns).to_pylist()}
