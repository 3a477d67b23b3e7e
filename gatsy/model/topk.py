"""Exact top k, and the memory budget that blocks of rows are sized by."""

import torch
from torch import Tensor

# The 4-byte elements that one temporary may hold, by device type.
MAX_TEMPORARY_ELEMENTS = {"cpu": 1 << 24, "cuda": 1 << 27}


def get_element_budget(device: torch.device) -> int:
    return MAX_TEMPORARY_ELEMENTS[device.type]


def split_by_budget(rows: Tensor, elements_per_row: int) -> tuple[Tensor, ...]:
    return rows.split(max(16, get_element_budget(rows.device) // max(elements_per_row, 1)))


def select_top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return each row's best columns and their scores. Ties go to the lower column; a column at -inf becomes -1."""
    k = min(k, scores.shape[1])
    columns, values = select_top_k_unstable(scores, min(k + 1, scores.shape[1]))
    # The extra column shows whether a tie straddles the cut.
    tied_rows = ((values[:, k - 1 : k] == values[:, k:]) & values[:, k:].isfinite()).any(1).nonzero()[:, 0]
    columns = columns[:, :k]
    if len(tied_rows):
        tied_scores = scores[tied_rows]
        threshold = values[tied_rows, k - 1 : k]
        is_above = tied_scores > threshold
        is_equal = tied_scores == threshold
        is_selected = is_above | (is_equal & (is_equal.cumsum(1, dtype=torch.int32) <= k - is_above.sum(1)[:, None]))
        columns[tied_rows] = is_selected.nonzero()[:, 1].view(-1, k)
    columns = columns.sort(1).values
    values, order = scores.gather(1, columns).sort(dim=1, descending=True, stable=True)
    return columns.gather(1, order).masked_fill(values == -torch.inf, -1), values


def select_top_k_unstable(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return each row's best columns and their scores, best first. Ties are broken arbitrarily."""
    columns, values = _select_by_group_maxima(scores, k, 32 if scores.is_cuda else 8)
    values, order = values.sort(dim=1, descending=True)
    return columns.gather(1, order), values


def _select_by_group_maxima(scores: Tensor, k: int, group_size: int) -> tuple[Tensor, Tensor]:
    """Search only the k groups of columns with the largest maxima, which is faster than `topk`."""
    row_count, width = scores.shape
    group_count = width // group_size
    if group_count < 2 * k:
        values, columns = scores.topk(k, sorted=False)
        return columns, values
    maxima = scores[:, : group_count * group_size].unflatten(1, (group_size, group_count)).amax(1)
    groups = _select_by_group_maxima(maxima, k, max(4, group_size // 4))[0]
    members = (groups[:, None, :] + group_count * torch.arange(group_size, device=scores.device)[:, None]).flatten(1)
    remainder = torch.arange(group_count * group_size, width, device=scores.device).expand(row_count, -1)
    members = torch.cat([members, remainder], 1)
    values, indices = scores.gather(1, members).topk(k, sorted=False)
    return members.gather(1, indices), values
