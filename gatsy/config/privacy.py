"""Which sources are about people, and how many of them a stored fact must rest on."""

from gatsy.config.sources import BaseSource, Collections, Listens

_PAIR_LISTENERS = 3
_TRAINING_PAIR_LISTENERS = 2


def has_listeners(source: BaseSource) -> bool:
    """Playlists are public, and listens without a `user` are their owner's own."""
    return isinstance(source, Collections) or (isinstance(source, Listens) and source.columns.user is not None)


def pair_floor(source: BaseSource, min_listeners: int) -> int:
    """A pair that shares fewer listeners of this source is never stored."""
    return min(_PAIR_LISTENERS, min_listeners) if has_listeners(source) else 1


def get_training_floor(source: BaseSource, min_listeners: int) -> int:
    """Return the fewest listeners that a pair must share to leave Spark, even for scratch space."""
    return min(_TRAINING_PAIR_LISTENERS, pair_floor(source, min_listeners))
