"""Synthetic logs with a realistic skew and planted genres, for the demo, tests and benchmarks."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gatsy.errors import InputError

GENRES = (
    "Jazz",
    "Metal",
    "Techno",
    "Folk",
    "Rap",
    "Soul",
    "Punk",
    "Ambient",
    "Reggae",
    "Blues",
    "Opera",
    "Salsa",
)
_CONFIG = """\
# Written by `gatsy demo`. The log is synthetic: no artist or playlist in it is real.
store: store
artists:
  path: artists.csv
  columns: {artist: id, name: name, genre: genre}
sources:
  playlists:
    kind: playlists
    path: playlists.csv
    columns: {context: playlist, artist: artist}
"""


@dataclass(frozen=True)
class Shape:
    rows: int
    artists: int
    context_size: float
    """The mean. Sizes are log-normal."""
    spread: float = 0.7
    """The standard deviation of a size's logarithm."""
    genres: int = 12
    stray: float = 0.25
    """The share of a context's rows that ignore its genre."""
    skew: float = 0.9
    """An artist's popularity falls with its rank to this power."""


def generate(shape: Shape, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Contexts and artists, row by row. Artist 0 is the most popular, and artist a has the genre a % genres."""
    random = np.random.default_rng(seed)
    sizes = random.lognormal(-(shape.spread**2) / 2, shape.spread, int(2 * shape.rows / shape.context_size) + 100)
    ends = np.cumsum((sizes * shape.context_size).round().clip(2, shape.artists)).astype(np.int64)
    context = np.repeat(np.arange(len(ends), dtype=np.int32), np.diff(np.minimum(ends, shape.rows), prepend=0))

    fame = np.cumsum((np.arange(shape.artists // shape.genres) + 1.0) ** -shape.skew)
    rank = np.searchsorted(fame, random.random(len(context)) * fame[-1]).astype(np.int32)
    genre = random.integers(shape.genres, size=len(ends), dtype=np.int32)[context]
    stray = random.random(len(context)) < shape.stray
    genre[stray] = random.integers(shape.genres, size=int(stray.sum()))
    return context, rank * shape.genres + genre


def write_demo(folder: str) -> tuple[str, str]:
    """The config's path, and the name of an artist to look up."""
    config = os.path.join(folder, "gatsy.yaml")
    own = os.path.isfile(config) and Path(config).read_bytes().startswith(b"# Written by `gatsy demo")
    written = ("gatsy.yaml", "playlists.csv", "artists.csv", "store")
    if not own and any(os.path.exists(os.path.join(folder, name)) for name in written):
        raise InputError(f"the demo would overwrite files in {folder}. Give it a new folder.")

    shape = Shape(rows=100_000, artists=3000, context_size=25)
    context, artist = generate(shape)
    ids = np.char.add("a", np.arange(shape.artists).astype(str))
    genres = [GENRES[number % shape.genres] for number in range(shape.artists)]
    names = [f"Synthetic {genre} {number // shape.genres + 1}" for number, genre in enumerate(genres)]

    try:
        os.makedirs(folder, exist_ok=True)
        Path(config).write_text(_CONFIG)
    except OSError as error:
        raise InputError(f"cannot write to {folder} ({error.strerror}).") from None
    pyarrow.csv.write_csv(pa.table({"id": ids, "name": names, "genre": genres}), os.path.join(folder, "artists.csv"))
    pyarrow.csv.write_csv(pa.table({"playlist": context, "artist": ids[artist]}), os.path.join(folder, "playlists.csv"))
    return config, names[0]
