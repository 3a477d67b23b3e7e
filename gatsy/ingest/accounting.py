"""The account of an input's rows: every row that is read is used, or dropped for a reason."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from gatsy.errors import InputError, plain

MALFORMED = "malformed"
EXAMPLES = 5

# Every reader adds these columns to the input's own.
ROW = "_row"  # The piece of a file in the high 32 bits. Rows are numbered in the order of the files, with gaps.
LINE = "_line"  # Within that piece.
DROPPED_AS = "_dropped_as"  # Null for a row that is used so far. A malformed one has "malformed: " and the cause.
BOOKKEEPING = pa.schema([(ROW, pa.int64()), (LINE, pa.int32()), (DROPPED_AS, pa.string())])

# How steps report to the driver.
DROPPED = pa.map_(pa.string(), pa.int64())
_EXAMPLE = pa.struct([("row", pa.int64()), ("line", pa.int32()), ("cause", pa.string())])
COUNTS = pa.schema(
    [
        ("read", pa.int64()),
        ("dropped", DROPPED),
        ("examples", pa.list_(_EXAMPLE)),
        ("clues", pa.map_(pa.string(), pa.string())),
    ]
)


def malformed(cause: str) -> str:
    return f"{MALFORMED}: {cause}"


def dropped_in(table: pa.Table) -> Counter[str]:
    """The sum of a table's column `dropped`."""
    return sum((Counter(dict(pairs)) for pairs in table["dropped"].drop_null().to_pylist()), Counter())


@dataclass
class RowCounts:
    read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    examples: list[dict[str, Any]] = field(default_factory=list)
    """Of malformed rows."""
    clues: dict[str, str] = field(default_factory=dict)
    """What the cells showed: a value for each way of writing numbers or dates, and which columns had any."""

    @classmethod
    def summed(cls, table: pa.Table) -> "RowCounts":
        """From the columns of COUNTS."""
        rows = table.select(COUNTS.names).filter(table["read"].is_valid()).to_pylist()
        examples = sorted((each for row in rows for each in row["examples"]), key=lambda each: each["row"])
        clues = {name: value for row in reversed(rows) for name, value in row["clues"]}
        return cls(sum(row["read"] for row in rows), dropped_in(table), examples[:EXAMPLES], clues)

    @property
    def used(self) -> int:
        return self.read - self.dropped.total()

    def reasons(self) -> str:
        return ", ".join(f"{rows:,} {reason}" for reason, rows in (+self.dropped).most_common())

    def check_malformed(self, place: str, max_malformed: float, locate: Callable[[int, int], str]) -> None:
        """`locate` names the file and line of a row."""
        if self.dropped[MALFORMED] > max_malformed * self.read:
            examples = [f"{locate(each['row'], each['line'])}: {each['cause']}" for each in self.examples]
            raise InputError(
                f"{place}: {self.dropped[MALFORMED]:,} of {self.read:,} rows are malformed, such as:\n"
                + "".join(f"  {plain(example)}\n" for example in examples)
                + f"Repair them, or raise {place}.max_malformed (now {max_malformed:g})."
            )

    def check_used(self, place: str) -> None:
        if not self.read:
            raise InputError(f"{place} is empty: it has no rows.")
        if not self.used:
            raise InputError(f"{place}: none of its {self.read:,} rows can be used ({self.reasons()}).")

    def summary(self) -> dict[str, Any]:
        return {"read": self.read, "used": self.used, "dropped": dict(sorted((+self.dropped).items()))}


class RowMarks:
    """Which rows of one table are still used. A row is counted under the first reason that is found against it."""

    def __init__(self, table: pa.Table, counts: RowCounts) -> None:
        self._table = table
        self._counts = counts
        reasons = table[DROPPED_AS].combine_chunks()
        self.used = reasons.is_null().to_numpy(zero_copy_only=False)
        counts.read += table.num_rows

        marked = np.flatnonzero(~self.used)
        coded = reasons.take(marked).dictionary_encode()
        for number, dropped_as in enumerate(coded.dictionary.to_pylist()):
            reason, _, cause = dropped_as.partition(": ")
            rows = marked[coded.indices.to_numpy() == number]
            counts.dropped[reason] += len(rows)
            if cause:
                self._keep_examples(rows, lambda _, cause=cause: cause)  # type: ignore[misc]

    def drop(self, reason: str, rows: np.ndarray) -> None:
        self._counts.dropped[reason] += int(np.count_nonzero(rows & self.used))
        self.used &= ~rows

    def drop_malformed(self, rows: np.ndarray, cause: Callable[[int], str]) -> None:
        self._keep_examples(np.flatnonzero(rows & self.used), cause)
        self.drop(MALFORMED, rows)

    def _keep_examples(self, rows: np.ndarray, cause: Callable[[int], str]) -> None:
        examples = self._counts.examples
        for at in rows[:EXAMPLES].tolist():
            examples.append(
                {"row": self._table[ROW][at].as_py(), "line": self._table[LINE][at].as_py(), "cause": cause(at)}
            )
        examples[:] = sorted(examples, key=lambda each: each["row"])[:EXAMPLES]
