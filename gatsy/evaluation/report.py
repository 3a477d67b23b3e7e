"""Everything that `gatsy evaluate` reports of a run."""

import pyarrow as pa
import pyarrow.compute as pc
import torch

from gatsy.config.tables import NeighborTable, Pairs
from gatsy.distributed.context import DistributedContext
from gatsy.errors import InputError
from gatsy.evaluation.agreement import compute_rank_agreement
from gatsy.evaluation.genres import compute_knn_accuracy, compute_separation
from gatsy.evaluation.protocols import evaluate_pairs
from gatsy.ingest.inputs import read_small
from gatsy.model.sparse import CsrMatrix, symmetrize
from gatsy.names import find_artists
from gatsy.scoring.stored import read_scorer
from gatsy.scoring.trained_run import TrainedRun
from gatsy.store import paths
from gatsy.store.base import Json


def evaluate_run(run: TrainedRun, pairs: str | None = None, against: str | None = None) -> Json:
    return {
        "run_id": run.record["run_id"],
        "held_out": run.record["quality"],
        "test": run.record["test"],
        "pairs": _evaluate_pair_file(run, pairs) if pairs else None,
        "genres": _evaluate_genres(run) if run.record["genres"] else None,
        "agreement": compute_rank_agreement(_read_other_lists(run, against), run.read_neighbors()) if against else None,
    }


def _read_option_table(option: str, spec: Pairs | NeighborTable) -> pa.Table:
    return read_small(option, spec, list(spec.columns.roles()))


def _evaluate_pair_file(run: TrainedRun, path: str) -> Json:
    table = _read_option_table("--pairs", Pairs.model_validate({"path": path}))
    artists = run.data.artists
    names = table["artist"].to_pylist() + table["neighbor"].to_pylist()
    indices = find_artists(names, artists["id"].to_pylist(), artists["name"].to_pylist())
    rows, columns = torch.tensor([-1 if index is None else index for index in indices]).view(2, -1)

    is_usable = (rows >= 0) & (columns >= 0) & (rows != columns)
    if not is_usable.any():
        raise InputError(f'--pairs: the run has no pair of the artists in {path}, such as "{names[0]}". Give ids.')
    pairs = CsrMatrix.from_coo(
        rows[is_usable], columns[is_usable], torch.ones(int(is_usable.sum())), (len(artists), len(artists))
    )
    return evaluate_pairs(run, symmetrize(pairs, DistributedContext())) | {
        "pairs_not_in_the_run": int((~is_usable).sum())
    }


def _read_other_lists(run: TrainedRun, against: str) -> CsrMatrix:
    """Read a run of the same store, or any table of (artist, rank, neighbor)."""
    if against in run.data.store.folders(paths.RUNS):
        return run.index_lists(TrainedRun.open(run.data.store, against).data.read_table(paths.NEIGHBORS))
    table = _read_option_table("--against", NeighborTable.model_validate({"path": against}))
    try:
        return run.index_lists(table.set_column(1, "rank", table["rank"].cast(pa.int32())))
    except pa.ArrowInvalid as error:
        raise InputError(f"--against: the column rank of {against} must hold whole numbers. {error}") from None


def _evaluate_genres(run: TrainedRun) -> Json:
    table = run.data.read_table(paths.GENRES)
    # Labels that were taken from neighbors would bias the score in the neighbors' favor.
    label = pc.if_else(pc.equal(table["label_origin"], "neighbors"), None, table["label"]).combine_chunks()
    genre = run.data.to_tensor(label.dictionary_encode().indices.fill_null(-1)).long()
    lists = run.read_neighbors()
    return run.record["genres"] | {
        "knn_accuracy": {f"k={k}": compute_knn_accuracy(lists, genre, k) for k in (1, 10)},
        "similarity": compute_separation(
            torch.from_numpy(read_scorer(run.data.store, run.record, with_direct=False).embeddings), genre
        ),
    }
