"""Scoring gatsy beside the baselines: on hidden targets, and on a user's own similar pairs."""

from dataclasses import dataclass

import pyarrow as pa
import torch
from torch import Tensor

from gatsy.distributed.collectives import all_gather_rows
from gatsy.distributed.context import DistributedContext
from gatsy.evaluation.baselines import Baseline, make_baselines
from gatsy.evaluation.metrics import DEPTH, compute_ndcg, compute_percentiles, mark_hits, summarize_by_popularity
from gatsy.model.hashing import hash_splitmix64
from gatsy.model.sparse import CsrMatrix, symmetrize
from gatsy.model.topk import select_top_k, split_by_budget
from gatsy.scoring.retrieval import find_top_k
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import Scorer
from gatsy.scoring.trained_run import TrainedRun
from gatsy.store.base import Json

# Held-out figures compare only between runs of one version. Runs up to 0.3.0 record none.
PROTOCOL_VERSION = 2
_MAX_QUERIES = 5000
_MIN_BASELINE_QUERIES = 64
_BASELINE_CHUNK_ROWS = 256
# Edges times queries, which is the cost of one step of PageRank, by device type.
_BASELINE_BUDGET = {"cpu": 2e8, "cuda": 1e10}


@dataclass(frozen=True)
class Targets:
    """The pairs that a ranking should find."""

    protocol: str
    pairs: CsrMatrix
    candidates: Tensor | None = None
    """[artists]: who may be ranked. None is all."""
    excluded: CsrMatrix | None = None
    """Visible given edges, which are neither hits nor misses."""

    def sample_queries(self, data: RunData, max_count: int) -> Tensor:
        """Return artists that have targets. If there are too many, they are the same ones every night."""
        queries = self.pairs.row_sizes.nonzero()[:, 0]
        return queries[hash_splitmix64(data.get_column("hash")[queries], 0).argsort()[:max_count]].sort().values

    def rank(self, scorer: Scorer, queries: Tensor, context: DistributedContext) -> Tensor:
        return find_top_k(scorer, queries, DEPTH, context, self.candidates, self.excluded).neighbors

    def compute_ndcg(self, ranking: Tensor, queries: Tensor) -> Tensor:
        return compute_ndcg(mark_hits(ranking, queries, self.pairs), self.pairs.row_sizes[queries])


def evaluate_targets(
    data: RunData, scorer: Scorer, targets: Targets, lists: CsrMatrix, popularity: Tensor, context: DistributedContext
) -> tuple[Json | None, pa.Table | None]:
    """Return each method's figures, and gatsy's nDCG@200 by artist. The baselines run on the visible `lists`."""
    queries = targets.sample_queries(data, _MAX_QUERIES)
    if not len(queries):
        return None, None
    ranking = targets.rank(scorer, queries, context)
    ndcg = targets.compute_ndcg(ranking, queries)
    by_artist = pa.table({"artist": data.artists["id"].take(queries.cpu().numpy()), "ndcg": ndcg.cpu().numpy()})

    # On a large graph the baselines can afford only some of the queries, so all methods' figures are of those.
    graph = symmetrize(lists, context)
    affordable_count = int(_BASELINE_BUDGET[context.device.type] / (1 + graph.entry_count))
    compared = targets.sample_queries(data, min(len(queries), max(_MIN_BASELINE_QUERIES, affordable_count)))
    baselines = make_baselines(lists, graph, popularity)
    figures = _compare_methods(
        ranking[torch.searchsorted(queries, compared)], baselines, compared, targets, popularity, context
    )
    return figures | {"protocol_version": PROTOCOL_VERSION}, by_artist


def evaluate_pairs(run: TrainedRun, pairs: CsrMatrix) -> Json:
    """Only artists that `pairs` mention may be neighbors, so a list gains nothing by being full of famous names."""
    context = DistributedContext()
    data = run.data
    is_judged = pairs.row_sizes > 0
    queries = is_judged.nonzero()[:, 0]
    targets = Targets("pairs", pairs, is_judged & data.get_column("allowed"))
    if scorer := run.load_scorer():
        ranking = targets.rank(scorer, queries, context)
    else:
        lists = run.read_neighbors().select_rows(queries)
        ranking = lists.filter_entries(is_judged[lists.indices]).to_padded(DEPTH)[0]

    graph = data.read_graph(context)
    popularity = (data.get_column("popularity") if data.get_source_names("log") else graph.row_sizes).float()
    baselines = make_baselines(data.read_fused_lists(data.get_linking_sources()), graph, popularity)
    figures = _compare_methods(ranking, baselines, queries, targets, popularity, context)
    return figures | {"queries_without_a_list": int((ranking < 0).all(1).sum())}


def _compare_methods(
    ranking: Tensor,
    baselines: dict[str, Baseline],
    queries: Tensor,
    targets: Targets,
    popularity: Tensor,
    context: DistributedContext,
) -> Json:
    candidates = torch.ones_like(popularity, dtype=torch.bool) if targets.candidates is None else targets.candidates
    rankings = {"gatsy": ranking}
    rankings |= {
        name: _rank_baseline(baseline, queries, candidates, targets.excluded, context)
        for name, baseline in baselines.items()
    }
    percentiles = compute_percentiles(popularity, candidates)
    arguments = targets.pairs.row_sizes[queries], percentiles[queries], percentiles, int(candidates.sum())
    return {"protocol": targets.protocol} | {
        name: summarize_by_popularity(ranks, mark_hits(ranks, queries, targets.pairs), *arguments)
        for name, ranks in rankings.items()
    }


def _rank_baseline(
    baseline: Baseline, queries: Tensor, candidates: Tensor, excluded: CsrMatrix | None, context: DistributedContext
) -> Tensor:
    rankings = [queries.new_empty(0, min(DEPTH, len(candidates)))]
    for chunk in split_by_budget(context.select_shard(queries), len(candidates)):
        for rows in filter(len, chunk.split(_BASELINE_CHUNK_ROWS)):
            scores = baseline(rows).contiguous()
            scores.masked_fill_((scores <= 0) | ~candidates, -torch.inf).scatter_(1, rows[:, None], -torch.inf)
            if excluded is not None:
                row_indices, entries = excluded.locate_rows(rows)
                scores[row_indices, excluded.indices[entries]] = -torch.inf
            rankings.append(select_top_k(scores, DEPTH)[0])
    return all_gather_rows(torch.cat(rankings), context)
