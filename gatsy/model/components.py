"""Connected components, on the device."""

import torch
from torch import Tensor

from gatsy.distributed.collectives import all_reduce_max
from gatsy.distributed.context import DistributedContext
from gatsy.model.sparse import CsrMatrix, split_range

# A few of each artist's edges connect nearly all artists, which leaves little work for the others.
_FIRST_PASS_DEPTH = 2
_BLOCK_COUNT = 4


def merge_components(labels: Tensor, graph: CsrMatrix, context: DistributedContext) -> Tensor:
    """Return each artist's component once the edges of `graph` are added. A label is its component's greatest member.

    This is Shiloach and Vishkin's hooking and pointer jumping. scipy's search would move every edge to the host.
    """
    shard = context.get_shard(graph.row_count)
    for rows, depth in [(shard, _FIRST_PASS_DEPTH), *((rows, None) for rows in split_range(shard, _BLOCK_COUNT))]:
        edges = graph.slice_rows(rows).to(context.device).truncate_rows(depth)
        ends = edges.expand_rows(labels[rows]), labels.index_select(0, edges.indices)
        while True:
            is_crossing = ends[0] != ends[1]
            first, second = ends[0][is_crossing], ends[1][is_crossing]
            parents = labels.scatter_reduce(0, first.minimum(second).long(), first.maximum(second), "amax")
            if torch.equal(all_reduce_max(parents, context), labels):
                break
            while not torch.equal(labels := parents[parents], parents):
                parents = labels
            ends = labels[first], labels[second]
    return labels


def merge_artists(labels: Tensor, mask: Tensor) -> Tensor:
    """Return each artist's component once all artists in `mask` are connected."""
    members = labels[mask]
    return labels.masked_fill(torch.isin(labels, members), members.max()) if len(members) else labels
