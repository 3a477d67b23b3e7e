"""The dense vectors of sources: given features, and the latent factors of tags and documents."""

from typing import Any

import pyarrow.compute as pc
import torch
from torch import Tensor

from gatsy.distributed.collectives import broadcast_from_rank_zero
from gatsy.distributed.context import DistributedContext
from gatsy.model.hashing import generate_noise
from gatsy.model.linalg import OVERSAMPLING
from gatsy.model.sparse import CsrMatrix
from gatsy.model.spectral import factorize_terms, fit_plsa
from gatsy.scoring.run_data import RunData
from gatsy.store import paths


def load_features(data: RunData, context: DistributedContext) -> dict[str, Tensor]:
    """Return [artists, d] by source, 0 where a value or an artist is missing. A topic's share is its value squared."""
    features = {name: _read_standardized(data, name) for name in data.get_source_names("features")}
    return features | {name: _load_factors(data, name, context) for name in data.get_source_names("factors")}


def generate_local_noise(data: RunData, width: int, context: DistributedContext, salt: int = 0) -> Tensor:
    """Return [local, width] Gaussian noise that depends only on the artists' ids and the seed."""
    return generate_noise(context.select_shard(data.get_column("hash")), width, data.config.seed + salt)


def compute_term_factors(data: RunData, source: str, width: int, is_lsa: bool, context: DistributedContext) -> Tensor:
    """Return the [artists, width] singular vectors of a source's terms. LSA first scales each profile to length 1."""
    terms = _read_terms(data, source, "weight")
    squared_norms = terms.with_values(terms.values.square()).sum_columns()
    terms = terms.with_values(terms.values * squared_norms.pow(-0.5 if is_lsa else -0.25)[terms.indices])
    return factorize_terms(
        terms, generate_local_noise(data, width + OVERSAMPLING, context, 1), width, not is_lsa, context
    )


def _load_factors(data: RunData, name: str, context: DistributedContext) -> Tensor:
    if data.has_table(directory := paths.of_source(paths.FACTORS, name)):
        return data.read_vectors(directory)
    source: Any = data.config.sources[name]
    if source.lsa:
        return compute_term_factors(data, name, source.lsa, True, context)
    noise = generate_noise(data.get_column("hash"), source.topics, data.config.seed + 1)
    return broadcast_from_rank_zero(fit_plsa(_read_terms(data, name, "count"), noise).sqrt(), context)


def _read_terms(data: RunData, source: str, column: str) -> CsrMatrix:
    """Return the terms x artists matrix."""
    table = data.read_table(paths.of_source(paths.TERMS, source), ["first", "artist", column])
    is_first, artists, values = map(data.to_tensor, table.columns)
    return CsrMatrix.from_sizes(torch.bincount(is_first.cumsum(0) - 1), artists, values.float(), data.artist_count)


def _read_standardized(data: RunData, source: str) -> Tensor:
    table = data.read_table(paths.of_source(paths.FEATURES, source))
    values = data.to_tensor(pc.list_flatten(table["values"])).view(table.num_rows, -1)
    centered = values - values.nanmean(0, dtype=torch.double).float()
    centered /= centered.nan_to_num().abs().amax(0).clamp(min=1e-30)
    standardized = (centered / centered.square().nanmean(0).sqrt().clamp(min=1e-30)).nan_to_num()
    rows = data.to_tensor(table["artist"]).long()
    return standardized.new_zeros(data.artist_count, values.shape[1]).index_copy_(0, rows, standardized)
