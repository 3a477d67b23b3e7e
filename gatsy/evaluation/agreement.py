"""How far two tables agree."""

import torch

from gatsy.model.sparse import CsrMatrix
from gatsy.store.base import Json


def compute_rank_agreement(reference: CsrMatrix, other: CsrMatrix, depth: int = 10) -> Json:
    """Compare the lists of the artists that have one in both tables.

    `agreement` weighs by rank: sum(0.5^(r/3) 0.5^(2k/3)) over the reference's neighbors at rank r and
    the other's at rank k, as a share of what equal lists would get.
    """
    in_both = (reference.row_sizes > 0) & (other.row_sizes > 0)
    if not in_both.any():
        return {"artists": 0}
    top = reference.truncate_rows(depth)
    ranks = top.get_ranks().double()
    other_ranks = other.with_values(other.get_ranks() + 1.0).coalesce("amin").look_up(top).double() - 1
    other_ranks[other_ranks < 0] = torch.inf

    def compute_mean_ratio(values: torch.Tensor, ideal: torch.Tensor) -> float:
        ratios = top.with_values(values).sum_rows() / top.with_values(ideal).sum_rows()
        return round(float(ratios[in_both].mean()), 4)

    return {
        "artists": int(in_both.sum()),
        f"overlap@{depth}": compute_mean_ratio((other_ranks < depth).double(), torch.ones_like(ranks)),
        f"agreement@{depth}": compute_mean_ratio(0.5 ** (ranks / 3 + 2 * other_ranks / 3), 0.5**ranks),
    }
