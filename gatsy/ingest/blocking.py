"""Artists and tags that are dropped from every source."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import matching
from gatsy.config.schema import Block
from gatsy.names import name_key

_PLACEHOLDER_NAMES = {"variousartists", "variousartist", "various", "unknown", "unknownartist", "noartist", "untagged"}
# MusicBrainz's ids for Various Artists, [unknown] and [no artist].
_PLACEHOLDER_IDS = {
    "89ad4ac3-39f7-470e-963a-56509c546377",
    "125ec42a-7229-4250-afc5-e057484327fe",
    "eec63d3c-3b81-4ad4-b1e4-7c147d4d2b61",
}
_PLACEHOLDER_TAGS = (
    r"(?i)^[<\[(]?(unknown|untagged|undefined|unclassified|none|null|n/a|(unknown|no) (genre|tags?))[>\])]?\.?$"
)


def blocked_artists(ids: pa.Array, names: pa.Array, block: Block) -> np.ndarray:
    listed = set(block.artists) | (_PLACEHOLDER_IDS if block.placeholders else set())
    blocked = pc.is_in(ids, pa.array(listed, pa.string())).to_numpy(zero_copy_only=False)
    # An entry that is someone's id means that artist alone.
    entries = set(block.artists) - set(ids.filter(pc.and_(blocked, pc.not_equal(ids, names))).to_pylist())
    keys = set(map(name_key, entries)) | (_PLACEHOLDER_NAMES if block.placeholders else set())

    # Keys are slow to make, and placeholders are easy to narrow down.
    at = np.flatnonzero(matching(names, "" if entries else r"(?i)vari|unkn|untag|no\W*artist"))
    blocked[at] |= np.array([name_key(name) in keys for name in names.take(at).to_pylist()], bool)
    return blocked | matches_a_pattern(names, block.patterns)


def matches_a_pattern(texts: pa.Array, patterns: list[str]) -> np.ndarray:
    if not patterns:
        return np.zeros(len(texts), bool)
    searches = [re.compile(pattern, re.IGNORECASE).search for pattern in patterns]
    return np.array([any(search(text) for search in searches) for text in texts.to_pylist()], bool)


def placeholder_tags(tags: pa.Array) -> np.ndarray:
    return matching(tags, _PLACEHOLDER_TAGS)
