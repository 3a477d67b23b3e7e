"""Gates on the run's date, and on each day of its listens. `new` and `live` are manifests."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from gatsy.config.fields import instant
from gatsy.config.schema import Gates
from gatsy.release.gates.gate import Gate, lowest_count
from gatsy.store.base import Json

Days = dict[date, int]
_FIGURES = ("rows", "contexts", "listeners")
_DAY = timedelta(1)
# The time zone in which a day begins first.
_EARLIEST_ZONE = timedelta(hours=14)
_USUAL_DAYS = 28


def run_date(new: Json, live: Json | None) -> Iterator[Gate]:
    as_of = new["as_of"]
    today = new["started_at"][:10]
    objection = f"it is as of {as_of}, which is in the future: it was started on {today}"
    yield Gate("as-of date", "the day it started", "date", today, as_of, _latest_date(new), None, objection, True)
    if live:
        # A live run that is dated in the future must not keep every later one out.
        limit = live["as_of"] if live["as_of"] <= _latest_date(live) else live["started_at"][:10]
        objection = f"it is as of {as_of}, earlier than the live run's {live['as_of']}"
        yield Gate("as-of date", "the live run", "date", live["as_of"], as_of, limit, None, objection)


def _latest_date(manifest: Json) -> str:
    return (datetime.fromisoformat(manifest["started_at"]) + _EARLIEST_ZONE).date().isoformat()


def listens(new: Json, live: Json, limits: Gates) -> Iterator[Gate]:
    for name, source in new["sources"].items():
        if "newest" in source and "newest" in live["sources"].get(name, {}):
            yield _freshness(name, new, live, limits)
            for figure in _FIGURES if "days" in source else ():
                yield from _by_day(name, figure, new, live, limits)


def _newest(name: str, manifest: Json) -> date:
    return date.fromisoformat(manifest["sources"][name]["newest"][:10])


def _due(name: str, manifest: Json, limits: Gates) -> date:
    """The newest day of listens that the run should have."""
    end = date.fromisoformat(manifest["as_of"])
    if until := manifest["config"]["sources"][name]["until"]:
        end = min(end, datetime.fromtimestamp(instant(until, end), UTC).date())
    return end - limits.max_lag_days * _DAY


def _is_on_time(name: str, manifest: Json, limits: Gates) -> bool:
    return _newest(name, manifest) >= _due(name, manifest, limits)


def _freshness(name: str, new: Json, live: Json, limits: Gates) -> Gate:
    newest = _newest(name, new)
    before = _newest(name, live)
    due = _due(name, new, limits)
    since = new["config"]["sources"][name]["since"]
    # An age such as 90d gives another instant for each date, and a fixed date does not.
    moving = bool(since) and instant(since, date(2000, 1, 1)) != instant(since, date(2001, 1, 1))
    # An archive is always behind. A feed shows itself by having been on time, or by being read in a moving window.
    is_feed = moving or _is_on_time(name, live, limits)

    if is_feed and due > before:
        limit = due
        setting = "max_lag_days"
        lack = f": {due} is missing"
    else:
        limit = before
        setting = None
        lack = f", and the live run's of {before}"
    objection = f"its newest listen in {name} is of {newest}{lack}"
    return Gate(f"{name}: newest day", "the live run", "date", str(before), str(newest), str(limit), setting, objection)


def _by_day(name: str, figure: str, new: Json, live: Json, limits: Gates) -> Iterator[Gate]:
    own = _days(new["sources"][name], figure)
    live_end = _newest(name, live)
    # A run of version 0.2.0 did not count its days, so tonight's counts of them stand in.
    before = _days(live["sources"][name], figure) or {day: count for day, count in own.items() if day <= live_end}
    if not before:
        return

    # The oldest day may be cut short by the window, and older ones have left it.
    shared = {day: count for day, count in before.items() if min(own) < day <= max(own)}
    yield from _worst_day(name, figure, "the same day in the live run", own, shared, limits)

    # The last days may be incomplete every night: no more is expected of them than the live run had at that lag.
    as_of, live_as_of = (date.fromisoformat(run["as_of"]) for run in (new, live))
    is_feed = _is_on_time(name, live, limits) and as_of > live_as_of
    shift = as_of - live_as_of if is_feed else max(own) - live_end
    quiet = _quiet_day(before)
    expected = {}
    for day in _span(max(live_end + _DAY, min(own)), max(own)):
        is_last = day - shift >= live_end - limits.max_lag_days * _DAY
        expected[day] = min(quiet, before.get(day - shift, 0)) if is_last else quiet
    yield from _worst_day(name, figure, "a quiet day of the live run", own, expected, limits)


def _days(source: Json, figure: str) -> Days:
    return {date.fromisoformat(day): counts[figure] for day, counts in source.get("days", {}).items()}


def _span(first: date, last: date) -> list[date]:
    return [first + number * _DAY for number in range((last - first).days + 1)]


def _quiet_day(days: Days) -> int:
    """The count that nine in ten recent days reach. It allows for weekends, and for a log that often has gaps."""
    span = _span(min(days), max(days))
    whole = span[1:-1][-_USUAL_DAYS:] or span
    return sorted(days.get(day, 0) for day in whole)[len(whole) // 10]


def _worst_day(name: str, figure: str, against: str, own: Days, expected: Days, limits: Gates) -> Iterator[Gate]:
    floors = {day: lowest_count(count, limits.max_day_drop) for day, count in expected.items() if count}
    if not floors:
        return
    short = [day for day, floor in floors.items() if own.get(day, 0) < floor]
    day = min(short or floors, key=lambda day: own.get(day, 0) / expected[day])
    count = own.get(day, 0)
    usual = expected[day]
    objection = f"{name} has {count:,} {figure} on {day}, against {usual:,} on {against}"
    if len(short) > 1:
        objection += f"; {len(short)} days fall short"
    yield Gate(f"{name}: {figure} on {day}", against, "count", usual, count, floors[day], "max_day_drop", objection)
