"""Failures that the user can act on. The CLI prints them without a traceback."""

import unicodedata
from collections.abc import Iterable


class GatsyError(Exception):
    """A failure whose message says what happened and what to do."""

    exit_status = 1

    def __str__(self) -> str:
        return "\n".join(map(plain, super().__str__().split("\n")))


class InputError(GatsyError):
    """Wrong config or input."""

    exit_status = 2


class WrongMachine(InputError):
    """The stage was started on the wrong machine, or in the wrong way. Nothing is wrong with its run."""


class Refused(GatsyError):
    """A gate, or another publisher, kept a run from going live."""

    exit_status = 3


class StoreError(GatsyError):
    """The store cannot be reached or read."""


class Damaged(StoreError):
    """A file in the store is missing, or is not what was written."""


def plain(text: str) -> str:
    """Users' text may hold control characters, which a terminal would obey."""
    return "".join(repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `word`, or nothing if none is near."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.5)
    return f' Did you mean "{by_folded[nearest[0]]}"?' if nearest else ""
