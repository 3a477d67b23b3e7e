"""`recipe: none`: the graph's own neighbors, plus the cosine of any features."""

import torch
from torch import Tensor

from gatsy.distributed.collectives import all_gather_rows
from gatsy.distributed.context import DistributedContext
from gatsy.model.components import merge_artists, merge_components
from gatsy.model.linalg import normalize_rows
from gatsy.model.sparse import CsrMatrix, add_matrices
from gatsy.model.topk import select_top_k, split_by_budget
from gatsy.scoring.retrieval import TopK, find_top_k
from gatsy.scoring.run_data import RunData
from gatsy.scoring.scorer import NO_COMPONENT, Scorer


def build_untrained_scorer(
    data: RunData, features: dict[str, Tensor], direct: dict[str, CsrMatrix], context: DistributedContext
) -> Scorer:
    sources = data.config.sources
    terms = {
        name: normalize_rows(x) * (sources[name].weight if len(sources) > 1 else 1) ** 0.5
        for name, x in features.items()
    }
    bias = torch.zeros(data.artist_count, device=context.device)
    embeddings = torch.cat([bias[:, None][:, :0], *terms.values()], 1)
    labels = torch.arange(data.artist_count, dtype=torch.int32, device=context.device)
    for name in direct if terms else ():
        labels = merge_components(labels, data.read_lists(name), context)
    for vectors in terms.values():
        labels = merge_artists(labels, vectors.any(1))
    labels.masked_fill_((data.get_column("degree") == 0) & ~embeddings.any(1), NO_COMPONENT)
    return Scorer(embeddings, {name: x.shape[1] for name, x in terms.items()}, bias, labels, dict(direct))


def find_untrained_neighbors(
    data: RunData, scorer: Scorer, direct: dict[str, CsrMatrix], context: DistributedContext
) -> TopK:
    k = min(data.config.neighbors.k, data.artist_count)
    is_allowed = data.get_column("allowed")
    rows = torch.arange(data.artist_count, device=context.device)
    sources = list(data.config.sources.values())
    if len(sources) == 1 and getattr(sources[0], "method", "") == "topics":
        return _find_by_topics(scorer, rows, k, is_allowed, context)
    if scorer.term_widths:
        return find_top_k(scorer, rows, k, context, is_allowed)

    lists = add_matrices(list(direct.values()))
    lists = lists.filter_entries(is_allowed[lists.indices])
    lists = lists.coalesce("sum").sort_by_value() if len(direct) > 1 else lists
    return TopK(*lists.to_padded(min(k, int(lists.row_sizes.max()))))


def _find_by_topics(scorer: Scorer, rows: Tensor, k: int, is_allowed: Tensor, context: DistributedContext) -> TopK:
    """Rank by the survey's equation 13, negated."""
    topics = scorer.embeddings.square()
    lists = []
    for chunk in split_by_budget(context.select_shard(rows), len(rows)):
        scores = torch.cdist(topics[chunk], topics, p=1).neg_().scatter_(1, chunk[:, None], -torch.inf)
        scores.masked_fill_(~(is_allowed & scorer.is_known & scorer.is_known[chunk, None]), -torch.inf)
        lists.append(select_top_k(scores, k))
    neighbors, scores = (all_gather_rows(torch.cat(parts), context) for parts in zip(*lists, strict=True))
    return TopK(neighbors.int(), scores)
