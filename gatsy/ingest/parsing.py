"""The cells of each role to ids, numbers and times. A row that cannot be used is counted out, with the reason."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import compacted, containing, is_list, lengths, lists, matching, present, text_lists, texts
from gatsy.arrays.hashing import hash_texts, mix
from gatsy.config.fields import end_of, instant, seconds
from gatsy.config.sources import BaseSource, Listens
from gatsy.config.texts import Documents, Tags
from gatsy.errors import InputError
from gatsy.ingest.accounting import ROW, RowCounts, RowMarks
from gatsy.ingest.blocking import placeholder_tags
from gatsy.ingest.credits import LISTED, credit_nobody
from gatsy.ingest.numbers import parse_numbers
from gatsy.ingest.showing import form
from gatsy.ingest.times import parse_times

# Clocks that were never set give 1970; no log of listens is older than this.
_EARLIEST = 315_532_800  # 1980-01-01
_LONGEST_PLAY = 6 * 3600
_MISSING_NUMBERS = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "-"])
_CREDITS = ("artist", "name", "neighbor", "neighbor_name")


@dataclass
class RowParser:
    """Parses one table that has a column for each role."""

    place: str
    source: BaseSource
    as_of: date
    block_placeholders: bool
    analyzer: Any
    """For documents, what turns their text into fields."""
    table: pa.Table
    counts: RowCounts

    def parse(self) -> pa.Table:
        """The rows that are used."""
        source = self.source
        self.marks = RowMarks(self.table, self.counts)
        self.roles = source.columns.roles()
        fields: dict[str, Any] = {"row": self.table[ROW], **self._credits()}
        for role in ("context", "user", "tag"):
            if role in self.roles:
                fields["context"] = self._context(role)
        if "weight" in self.roles:
            fields["weight"] = self._weights()
        if "position" in self.roles:
            fields["position"] = self._positions()
        if isinstance(source, Listens):
            fields |= self._times(source)
        if "values" in self.roles:
            fields["values"] = self._vectors(fields)
        if "pages" in self.roles:
            fields["values"] = self._page_counts(fields["weight"])
        if isinstance(source, Documents) or (isinstance(source, Tags) and source.words):
            fields |= self._text(fields)
        rows = pa.table(fields)
        return rows if self.marks.used.all() else rows.filter(self.marks.used)

    def _cells(self, column: str, single: bool = True) -> pa.Array:
        cells = self.table[column].combine_chunks()
        if single and is_list(cells.type):
            role = column.rstrip("_0123456789")
            raise InputError(f"{self.place}.columns.{role} holds lists, and takes one value a row.")
        if cells.null_count < len(cells):
            self.counts.clues[f"has {column}"] = ""
        return cells

    def _columns(self, role: str) -> list[str]:
        return [role] if role in self.table.column_names else [f"{role}_{at}" for at in range(len(self.roles[role]))]

    def _malformed(self, column: str, cells: pa.Array, rows: np.ndarray, wanted: str) -> None:
        def cause(at: int) -> str:
            # In a shifted row, or under a wrong mapping, the cell is a listener's id.
            value = str(cells[at].as_py() if cells[at].is_valid else "")
            return f'{column} has the form "{form(value)}", which is not {wanted}'

        self.marks.drop_malformed(rows, cause)

    def _credits(self) -> dict[str, pa.Array]:
        roles = [role for role in _CREDITS if role in self.table.column_names]
        fields = {role: self._credit(role, is_key="artist" not in roles) for role in roles}
        if getattr(self.source, "method", "") != "mentions":
            self.marks.drop("no artist", lengths(compacted(fields["artist" if "artist" in fields else "name"])) == 0)
        if "neighbor" in fields:
            self.marks.drop("no neighbor", lengths(compacted(fields["neighbor"])) == 0)
        return fields

    def _credit(self, role: str, is_key: bool) -> pa.Array:
        """Each cell as a list. Text that may hold several artists stays one item, for the driver to split."""
        cells = self._cells(role, single=False)
        if isinstance(self.source, Documents):
            return text_lists(cells, self.source.split or ())
        credits = text_lists(cells)
        if self.source.split or containing(credits.values, "[").any():
            names = pc.if_else(credit_nobody(credits.values, self.source.split or []), None, credits.values)
            credits = lists(names, lengths(credits))
        if is_key and is_list(cells.type) and self.source.split:
            return lists(pc.binary_join_element_wise(credits.values, "", LISTED), lengths(credits))
        return credits

    def _context(self, role: str) -> np.ndarray:
        """From here on a listener is only a hash, and no hash is stored."""
        hashes = None
        for column in self._columns(role):
            cells = texts(self._cells(column))
            self.marks.drop(f"no {role}", ~present(cells))
            if role == "tag":
                if self.block_placeholders:
                    self.marks.drop("blocked", placeholder_tags(cells))
                cells = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(cells, "NFKD")), ".")
            hashes = hash_texts(cells) if hashes is None else mix(hashes) ^ hash_texts(cells)
        assert hashes is not None
        return hashes.view(np.int64)

    def _numbers(self, cells: pa.Array) -> np.ndarray:
        return parse_numbers(cells, self.source.decimal, self.counts.clues)

    def _optional_numbers(self, name: str, cells: pa.Array) -> np.ndarray:
        numbers = self._numbers(cells)
        if (gaps := ~np.isfinite(numbers)).any():
            text = pc.utf8_lower(texts(cells))
            excused = ~present(text) | pc.is_in(text, _MISSING_NUMBERS).to_numpy(zero_copy_only=False)
            self._malformed(name, cells, gaps & ~excused, "a number")
        return numbers

    def _weights(self) -> np.ndarray:
        cells = self._cells("weight")
        weight = self._numbers(cells)
        self._malformed(self.roles["weight"][0], cells, ~((weight >= 0) & (weight < 1e18)), "a number from 0 up")
        self.marks.drop("zero weight", weight.clip(max=1).astype(np.float32) == 0)
        return weight

    def _positions(self) -> np.ndarray:
        cells = self._cells("position")
        positions = np.full(len(cells), np.nan) if pa.types.is_temporal(cells.type) else self._numbers(cells).copy()
        if (others := np.isnan(positions)).any():
            time_format = getattr(self.source, "time_format", None)
            positions[others] = parse_times(cells.filter(others), time_format, self.counts.clues)
        self._malformed(self.roles["position"][0], cells, ~np.isfinite(positions), "a number or a time")
        return positions

    def _times(self, source: Listens) -> dict[str, np.ndarray]:
        """`position` is the time of the play and, where `time_marks` is known, `weight` its length in seconds."""
        parts = [self._cells(column) for column in self._columns("time")]
        cells = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*map(texts, parts), " ")
        times = parse_times(cells, source.time_format, self.counts.clues)
        if (unread := np.isnan(times)).any():
            self.marks.drop("no time", ~present(texts(cells)))
            self._malformed(" and ".join(self.roles["time"]), cells, unread, "a time")

        self._drop_out_of_range(times, source)

        fields = {"position": times}
        for role, unit in (("played_ms", 1e-3), ("played_seconds", 1.0)):
            if role in self.roles:
                played = unit * self._optional_numbers(self.roles[role][0], self._cells(role))
                self.marks.drop("short play", played < seconds(source.min_played))
                if source.time_marks:
                    length = np.nan_to_num(played, posinf=0).clip(0, _LONGEST_PLAY)
                    fields = {"position": times - length * (source.time_marks == "end"), "weight": length}
        return fields

    def _drop_out_of_range(self, times: np.ndarray, source: Listens) -> None:
        # A log with no plausible time at all may count from its own start.
        known = times[self.marks.used]
        if (known >= _EARLIEST).any():
            self.counts.clues["dated"] = ""
        elif len(known) and known.max() > max(known.min(), 0):
            self.counts.clues["early"] = ""

        self.marks.drop("implausible time", times < _EARLIEST)
        self.marks.drop("after as-of", times >= end_of(self.as_of))
        if source.since:
            self.marks.drop("before since", times < instant(source.since, self.as_of))
        if source.until:
            self.marks.drop("after until", times >= instant(source.until, self.as_of, end=True))

    def _page_counts(self, both: np.ndarray) -> pa.ListArray:
        counts = []
        for column, name in zip(self._columns("pages"), self.roles["pages"], strict=True):
            cells = self._cells(column)
            own = self._numbers(cells)
            counts.append(own)
            self._malformed(name, cells, ~((own >= both) & (own < 1e18)), "at least the pair's count")
        return lists(pa.array(np.column_stack(counts).ravel().astype(np.float32)), np.full(len(both), 2))

    def _text(self, fields: dict[str, Any]) -> dict[str, pa.Array]:
        from gatsy.ingest.text.analysis import hashed, term_fields
        from gatsy.ingest.text.words import words

        count = self.table.num_rows
        if "tag" in self.roles:
            found = term_fields(count, [hashed(words(texts(self._cells("tag"))))])
            self.marks.drop("no terms", lengths(found["terms"]) == 0)
            return found
        contents = texts(self._cells("text"))
        self.marks.drop("no text", ~present(contents))
        urls = texts(self._cells("url")).to_pylist() if "url" in self.roles else [""] * count
        credits = {role: compacted(fields[role]) for role in ("artist", "name") if role in fields}
        return self.analyzer(contents, credits, urls, self.marks.drop)

    def _vectors(self, fields: dict[str, Any]) -> pa.ListArray:
        names = self.roles["values"]
        count = self.table.num_rows
        columns = [self._cells(column, single=False) for column in self._columns("values")]
        cells = columns[0]
        if len(names) == 1 and not is_list(cells.type) and pc.any(pc.starts_with(texts(cells), "[")).as_py():
            cells = pc.split_pattern_regex(pc.utf8_trim(texts(cells), '[]" '), r'[,;\s"]+')

        if len(names) == 1 and is_list(cells.type):
            values = parse_numbers(pc.list_flatten(cells), ".", {})
            sizes = lengths(cells)
        else:
            if len(columns) < len(names):
                columns = [pc.list_element(cells, at) for at in range(len(names))]
            table = np.column_stack(list(map(self._optional_numbers, names, columns)))
            self._drop_totals(table, fields["artist" if "artist" in fields else "name"])
            values = table.ravel()
            sizes = np.full(count, len(names))

        known = np.abs(values) < np.finfo(np.float32).max
        self.marks.drop("no values", np.bincount(np.repeat(np.arange(count), sizes), known, count) == 0)
        return lists(pa.array(np.where(known, values, np.nan).astype(np.float32)), sizes)

    def _drop_totals(self, table: np.ndarray, credits: pa.Array) -> None:
        """A spreadsheet's row of sums. An artist may be called Total, but does not outweigh all the rows above it."""
        for at in np.flatnonzero(matching(pc.binary_join(credits, ""), r"(?i)^(grand )?(totals?|sum):?$")):
            above = np.nan_to_num(table[:at])
            # This batch may hold only the file's last rows, so a sum can be greater, unless signs cancel in it.
            sums = above.sum(0)
            unsigned = (above >= 0).all(0)
            fits = np.isclose(table[at], sums, 1e-3) | (unsigned & (table[at] > sums))
            if at > 2 and fits[np.isfinite(table[at])].all():
                self.marks.drop("total", np.arange(len(table)) == at)
