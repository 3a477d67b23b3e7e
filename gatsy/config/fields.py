"""Value types that several parts of the config share."""

import codecs
import os
import re
from datetime import UTC, date, datetime, time
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
)

DAY_SECONDS = 86400
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY_SECONDS, "w": 7 * DAY_SECONDS}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def seconds(duration: str) -> float:
    match = _DURATION.fullmatch(duration)
    if not match:
        raise ValueError("write a number and a unit (s, m, h, d or w), such as 30m or 90d")
    return float(match[1]) * _SECONDS[match[2]]


def instant(moment: str, as_of: date, end: bool = False) -> float:
    """Epoch seconds of an ISO date or time, or of a duration before `as_of`. `end` takes a date's end."""
    if _DURATION.fullmatch(moment):
        return datetime.combine(as_of, time(), UTC).timestamp() - seconds(moment)
    try:
        parsed = datetime.fromisoformat(moment)
    except ValueError:
        raise ValueError("write a date such as 2026-03-31, an ISO 8601 time, or an age such as 90d") from None
    if end and len(moment) <= len("2026-03-31"):
        return end_of(parsed.date())
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def end_of(day: date) -> float:
    """Epoch seconds of the next midnight, in UTC."""
    return datetime.combine(day, time(), UTC).timestamp() + DAY_SECONDS


def _duration(text: str) -> str:
    seconds(text)
    return text


def _moment(text: str) -> str:
    instant(text, date.today())
    return text


def _location(path: str, info: ValidationInfo) -> str:
    scheme, is_address, rest = path.partition("://")
    if not is_address or (scheme == "file" and rest):
        folder = (info.context or {}).get("folder", "")
        return os.path.abspath(os.path.join(folder, os.path.expanduser(rest or path)))
    if scheme not in ("s3", "s3a"):
        raise ValueError("use a local path or an s3:// address")
    bucket = rest.partition("/")[0]
    if not bucket:
        raise ValueError("name a bucket after s3://")
    if "@" in bucket:
        raise ValueError("give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the address")
    return "s3://" + rest.rstrip("/")


def _encoding(name: str) -> str:
    try:
        "a".encode(name)  # Python's codecs include some that are not for text, such as base64.
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("use an encoding that Python knows, such as utf-16, cp1252 or latin-1") from None


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    return text


class Sql(str):
    """A Spark SQL expression that stands in place of a column's name."""


def _column(value: Any) -> str:
    if isinstance(value, dict) and value.keys() == {"sql"} and isinstance(value["sql"], str):
        return Sql(value["sql"])
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError('give one column\'s name, or an expression as {sql: "..."}')
    return value if isinstance(value, str) else str(value)


def _stored_column(column: str) -> Any:
    return {"sql": str(column)} if isinstance(column, Sql) else column


def bare_path(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | list) else value


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | dict) else value


Duration = Annotated[str, AfterValidator(_duration)]
Moment = Annotated[str, AfterValidator(_moment)]
Encoding = Annotated[str, AfterValidator(_encoding)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_location)]
Locations = Annotated[list[Location], Field(min_length=1), BeforeValidator(listed)]
Column = Annotated[str, PlainValidator(_column), PlainSerializer(_stored_column)]
ColumnList = Annotated[list[Column], Field(min_length=1), BeforeValidator(listed)]
Share = Annotated[float, Field(ge=0, le=1)]
