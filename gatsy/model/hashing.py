"""Random numbers that are a function of their keys, and so equal on every device and rank.

`mix` generates a stored run's noise again, so these numbers are part of the format.
"""

import math

import torch
from torch import Tensor

HASH_RANGE = 1 << 62
_ROWS_PER_CHUNK = {"cpu": 1024, "cuda": 65_536}


def _to_signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def hash_splitmix64(keys: Tensor, salt: int) -> Tensor:
    """Map int64 to uniform int64 in [0, HASH_RANGE)."""
    x = keys + _to_signed((salt + 1) * 0x9E3779B97F4A7C15)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        x = (x ^ (x >> 30 & (1 << 34) - 1)) * _to_signed(multiplier)
    return (x ^ (x >> 31 & (1 << 33) - 1)) & HASH_RANGE - 1


def hash_to_uniform(keys: Tensor, salt: int) -> Tensor:
    """Map int64 to uniform float32 in (0, 1)."""
    return ((hash_splitmix64(keys, salt) >> 39) + 0.5) / 2**23


def generate_noise(hashes: Tensor, width: int, seed: int) -> Tensor:
    """Map [artists] id hashes to [artists, width] Gaussian noise."""
    noise = torch.empty(len(hashes), width, device=hashes.device)
    column_keys = hash_splitmix64(torch.arange(width, device=hashes.device), seed)
    chunk_size = _ROWS_PER_CHUNK[hashes.device.type]
    for chunk, output in zip(hashes.split(chunk_size), noise.split(chunk_size), strict=True):
        output.copy_(torch.erfinv(2 * hash_to_uniform(chunk[:, None] ^ column_keys, 0) - 1) * math.sqrt(2))
    return noise
