"""Rotating embeddings onto the live run's, so that a vector of one night can be compared with the next night's."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gatsy.distributed.collectives import all_gather_objects, broadcast_from_rank_zero
from gatsy.distributed.context import DistributedContext
from gatsy.errors import Damaged
from gatsy.model.linalg import solve_procrustes
from gatsy.progress import log
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import Scorer
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.pointer import read_manifest, read_pointer
from gatsy.store.tables import read_table, under

# A file has up to 16,384 artists. So many files determine a rotation well.
_MAX_ALIGNMENT_FILES = 8


@dataclass(frozen=True)
class LiveEmbeddings:
    rows: Tensor
    """The indices, in the new run, of artists that both runs have."""
    terms: dict[str, Tensor]
    """By term, their [rows, d] vectors in the live run."""


def read_live_manifest(store: Store, context: DistributedContext) -> Json | None:
    """Return the live run's manifest as rank 0 reads it, or None if there is no readable one."""
    manifest = None
    try:
        if context.is_rank_zero and (pointer := read_pointer(store)[0]):
            manifest = read_manifest(store, pointer["base_run_id"])
    except Damaged as error:
        log.warning("The embeddings are not aligned with the live run's: %s", error)
    return all_gather_objects(manifest, context)[0]


def read_live_embeddings(data: RunData, live: Json | None, max_files: int | None = None) -> LiveEmbeddings | None:
    """Read at most `max_files` evenly spaced files. Return None if the live run has no readable embeddings."""
    files = under(live["files"], paths.EMBEDDINGS) if live else []
    if not live or not files:
        return None
    try:
        table = read_table(data.store, files[:: -(-len(files) // (max_files or len(files)))], paths.EMBEDDINGS)
    except (Damaged, pa.ArrowException) as error:
        log.warning("The embeddings are not aligned with the live run's: %s", error)
        return None
    rows = data.find_indices(table["artist"])
    widths = live["score"]["vectors"]
    vectors = data.to_tensor(pc.list_flatten(table["embedding"])).view(-1, sum(widths.values()))[rows >= 0]
    return LiveEmbeddings(rows[rows >= 0], dict(zip(widths, vectors.split(list(widths.values()), 1), strict=True)))


def fit_rotation(data: RunData, scorer: Scorer, live: Json | None, context: DistributedContext) -> Tensor:
    """Return the [d, d] orthogonal matrix that best maps each term onto the live run's. It changes no score."""
    reference = read_live_embeddings(data, live, _MAX_ALIGNMENT_FILES) if context.is_rank_zero else None
    blocks = []
    for name, vectors in scorer.split_terms(scorer.embeddings).items():
        if reference and name in reference.terms and reference.terms[name].shape[1] == vectors.shape[1]:
            blocks.append(solve_procrustes(vectors[reference.rows], reference.terms[name]))
        else:
            blocks.append(torch.eye(vectors.shape[1], device=context.device))
    return broadcast_from_rank_zero(torch.block_diag(*blocks), context)
