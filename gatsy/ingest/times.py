"""Times in any spelling, as epoch seconds. A time without an offset is UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from gatsy.arrays.cells import matching, texts
from gatsy.errors import InputError
from gatsy.ingest.numbers import parse_numbers

_DATE_AND_CLOCK = (
    r"(?i)^(?P<date>.*?)(?:[T ,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"[\s\x{202f}]*(?P<half>[ap])?(?:\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?$"
)
# Relative times are taken to start here, at the beginning of 2000.
_LOG_START = 946_684_800
_ORDERS = ("day-first", "month-first", "year-first")
_NUMERIC_DATE = re.compile(r"(\d\d?)[./ -]+(\d\d?)[./ -]+(\d{4}|\d\d)")


def parse_times(cells: pa.Array, time_format: str | None, clues: dict[str, str]) -> np.ndarray:
    """float64, NaN where a cell is no time. Until the format is settled days come first, and clues are kept."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        micros = cells.cast(pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False).cast(pa.int64())
        return micros.to_numpy(zero_copy_only=False) / 1e6
    if time_format == "relative":
        return _LOG_START + parse_numbers(cells, ".", {})
    if time_format and "%" in time_format:
        stamps = pc.strptime(texts(cells), time_format, "s", error_is_null=True)
        return parse_times(stamps, None, clues)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _from_epoch(parse_numbers(cells, None, {}))

    text = texts(cells)
    for zone in ("UTC", None):
        with suppress(pa.ArrowInvalid):
            # Arrow's casts report each failure slowly, so a few cells go first.
            text[:10].cast(pa.timestamp("us", zone))
            return parse_times(text.cast(pa.timestamp("us", zone)), None, clues)

    numeric = matching(text, r"^-?[\d,]+(\.\d+)?([eE]\+?\d+)?$")
    times = np.empty(len(text))
    times[numeric] = _from_epoch(parse_numbers(text.filter(numeric), ".", {}))
    times[~numeric] = _from_calendar(text.filter(~numeric).fill_null(""), time_format or "day-first", clues)
    return times


def settle_order(place: str, clues: dict[str, str]) -> str:
    """Whether the whole input's dates put the day, the month or the year first."""
    possible = [order for order in _ORDERS if f"not {order}" not in clues]
    pairs = [f"{one} or {other}" for one, other in combinations(possible, 2)]
    doubtful = [clues[pair] for pair in pairs if pair in clues][:1]
    if possible and not doubtful:
        return possible[0]

    examples = doubtful or dict.fromkeys(clues[f"not {order}"] for order in _ORDERS[:2])
    dates = " and ".join(f'"{date}"' for date in examples)
    raise InputError(
        f"{place}: dates such as {dates} do not show which number is the day. "
        f"Set {place}.time_format to {' or '.join(possible or _ORDERS)}."
    )


def _from_epoch(numbers: np.ndarray) -> np.ndarray:
    """Seconds, milliseconds, microseconds or nanoseconds: plausible times of each lie far from the others."""
    times = numbers / np.select([numbers < 1e11, numbers < 1e14, numbers < 1e17], [1, 1e3, 1e6], 1e9)
    # So do dates without separators, such as 20231114, with or without a clock.
    for scale, pattern in ((1, "%Y%m%d"), (1e4, "%Y%m%d%H%M"), (1e6, "%Y%m%d%H%M%S")):
        at = np.flatnonzero((numbers >= 1980_01_01 * scale) & (numbers < 2100_01_01 * scale))
        if len(at):
            dates = parse_times(pa.array(numbers[at]), pattern, {})
            times[at] = np.where(np.isnan(dates), times[at], dates)
    return times


def _from_calendar(text: pa.Array, order: str, clues: dict[str, str]) -> np.ndarray:
    parts = pc.extract_regex(text, _DATE_AND_CLOCK)

    def number(name: str) -> np.ndarray:
        return np.nan_to_num(parse_numbers(pc.replace_substring(parts.field(name), ",", "."), ".", {}))

    # A log has few distinct days, so a slow and forgiving parser can take each once.
    dates = pc.struct_field(parts, "date").fill_null("").dictionary_encode()
    midnights = np.array([_midnight(date, order, clues) for date in dates.dictionary.to_pylist()], float)
    hour = number("hour")
    minute = number("minute")
    second = number("second")
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    half = parts.field("half")
    hour = np.where(matching(half, "."), hour % 12 + 12 * matching(half, "(?i)p"), hour)
    offset = (number("hours") * 60 + number("minutes")) * np.where(matching(parts.field("sign"), "-"), -60, 60)
    return np.where(valid, midnights[dates.indices.to_numpy()] + hour * 3600 + minute * 60 + second - offset, np.nan)


def _readings(first: str, second: str, third: str) -> dict[str, float]:
    """The date's midnight in each order in which it is a date."""
    orders = {"day-first": (third, second, first), "month-first": (third, first, second)}
    # Who puts the year first pads every number, and has no log from the future.
    if len(first + second) == 4 and len(third) == 2 and 2000 + int(first) <= datetime.now(UTC).year:
        orders["year-first"] = (first, second, third)
    readings = {}
    for order, (year, month, day) in orders.items():
        with suppress(ValueError):
            full_year = parser.parserinfo().convertyear(int(year))
            readings[order] = datetime(full_year, int(month), int(day), tzinfo=UTC).timestamp()
    return readings


def _midnight(date: str, order: str, clues: dict[str, str]) -> float:
    if numeric := _NUMERIC_DATE.fullmatch(date):
        readings = _readings(*numeric.groups())
        if not readings:
            # A date that is none in any order is malformed, and no clue.
            return np.nan
        for each in set(_ORDERS) - readings.keys():
            clues.setdefault(f"not {each}", date)
        for one_way, other_way in combinations(readings, 2):
            if readings[one_way] != readings[other_way]:
                clues.setdefault(f"{one_way} or {other_way}", date)
        return readings.get(order, np.nan)
    try:
        # dateutil fills in what is missing, so two defaults show whether anything was.
        one, other = (parser.parse(date, default=datetime(year, year, year), ignoretz=True) for year in (1, 2))
        if one != other or ":" in date:
            return np.nan
        return one.replace(tzinfo=UTC).timestamp()
    except (ValueError, OverflowError):
        return np.nan
