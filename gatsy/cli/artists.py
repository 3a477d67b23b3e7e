"""Finding the artist that a command names."""

import sys

from gatsy.errors import InputError, plain
from gatsy.explore.run_table import RunTable


def artist_id(table: RunTable, written: str) -> str:
    """The id that an id or a name stands for."""
    if written in table:
        return written
    found = table.search(written)
    if not found:
        from gatsy.explore.absence import why_no_list

        raise InputError(plain(f'run {table.run_id} has no list for "{written}": {why_no_list(table, written)}'))

    best, *rest = found
    if namesakes := [artist for artist in rest if table.name(artist) == table.name(best)]:
        notice = f"Several artists have this name. Taking the best known, {best}; also: {', '.join(namesakes)}"
        print(plain(notice), file=sys.stderr)
    return best
