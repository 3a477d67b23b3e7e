"""Skipping the date partitions that hold no wanted listen."""

import re
from datetime import UTC, date, datetime

from gatsy.config.fields import DAY_SECONDS, instant
from gatsy.config.sources import Listens
from gatsy.errors import InputError
from gatsy.ingest.files import File

# A partition is a year, a month or a day, with or without dashes. Anything may follow a day.
PERIOD = r"^(\d{4})(?:-?(0[1-9]|1[0-2])(?:-?(\d\d).*)?)?$"


def wanted_days(source: Listens, as_of: date) -> tuple[str, str]:
    """The first and last day, as YYYYMMDD. One more day each way allows for partitions in local time."""
    today = instant(as_of.isoformat(), as_of)
    first = instant(source.since, as_of) - DAY_SECONDS if source.since else 0
    last = min(instant(source.until, as_of), today) if source.until else today
    return _day(first), _day(last + DAY_SECONDS)


def _day(moment: float) -> str:
    return f"{datetime.fromtimestamp(max(moment, 0), UTC):%Y%m%d}"


def prune(place: str, source: Listens, files: list[File], as_of: date) -> list[File]:
    """The files whose partition overlaps the wanted days, or is null."""
    first, last = wanted_days(source, as_of)

    def is_wanted(file: File) -> bool:
        value = file.partitions.get(str(source.partition), "")
        if value == "__HIVE_DEFAULT_PARTITION__":
            return True
        if not (parts := re.match(PERIOD, value)):
            raise InputError(
                f'{place}.partition is "{source.partition}", but {file.path} '
                f"lies in no folder named like {source.partition}=2026-03-31."
            )
        period = "".join(parts.groups(""))
        return first[: len(period)] <= period <= last

    kept = list(filter(is_wanted, files))
    if not kept:
        days = sorted(file.partitions[str(source.partition)] for file in files)
        raise InputError(
            f"{place} has no partition between {first} and {last}: its own run from {days[0]} to {days[-1]}. "
            "Check `since`, `until` and --as-of."
        )
    return kept
