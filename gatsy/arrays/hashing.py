"""64-bit hashes that are the same on every machine and in every release."""

import numpy as np
import pyarrow as pa

from gatsy.arrays.compiling import compiled


def mix(values: np.ndarray, salt: int = 0) -> np.ndarray:
    """SplitMix64: uint64 to uint64, unrelated for different salts."""
    x = values + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def hash_texts(texts: pa.Array) -> np.ndarray:
    """uint64 for each string."""
    if not len(texts):
        return np.empty(0, np.uint64)
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    letters = np.frombuffer(data or b"", np.uint8)
    ends.flags.writeable = letters.flags.writeable = False
    return mix(_fnv(ends, letters))


@compiled
def _fnv(ends: np.ndarray, letters: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(ends) - 1, np.uint64)
    for i in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for at in range(ends[i], ends[i + 1]):
            value = (value ^ np.uint64(letters[at])) * np.uint64(0x100000001B3)
        hashes[i] = value
    return hashes
