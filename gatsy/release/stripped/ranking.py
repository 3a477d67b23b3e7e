"""A copy's lists, ranked anew by the terms that stay.

Taking a term off the stored scores would not do: a neighbor that only the term had brought into a list would stand out.
"""

import numpy as np

from gatsy.release.stripped.graph import StrippedGraph
from gatsy.scoring.scorer import NO_COMPONENT, Scorer
from gatsy.scoring.stored import convert_lists, read_scorer, scale_direct
from gatsy.store.lists import allowed_folder, places

_MAX_BLOCK_ELEMENTS = 1 << 24
# Parallel arrays of artists, neighbors and scores.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


def read_stripped_scorer(graph: StrippedGraph) -> Scorer:
    """Return the original's scorer by the copy's index, without what rests on too few listeners."""
    original = read_scorer(graph.store, graph.original, with_direct=False)
    # A rare artist that another source keeps loses the vectors that its few listeners made.
    for term, vectors in original.split_terms(original.embeddings).items():
        for name, is_rare in graph.rare.items():
            if term in ("network", f"low-rank.{name}"):
                vectors[is_rare] = 0
    embeddings = original.embeddings[graph.kept]
    # The bias is the logarithm of an artist's listeners, whose number is not to be stored.
    bias = np.where(graph.withheld, np.float32(0), original.bias)[graph.kept]

    direct = {}
    is_known = embeddings.any(1)
    for name in graph.original["score"]["direct"]:
        (lists,) = convert_lists(graph.edges(allowed_folder(graph.original["files"], name), name), len(bias))
        direct[name] = scale_direct(lists, graph.original, name)
        is_known |= np.diff(lists.indptr) > 0
        is_known[lists.indices] = True
    return Scorer(embeddings, original.term_widths, bias, np.where(is_known, 0, NO_COMPONENT), direct)


def find_lists(scorer: Scorer, rows: range, k: int, is_allowed: np.ndarray) -> Entries:
    """Return the lists of `rows`, best first. Equal scores go by neighbor."""
    if scorer.term_widths:
        artist, neighbor, score = _score_all_pairs(scorer, np.array(rows), k, np.flatnonzero(is_allowed))
    else:
        artist, neighbor, score = _sum_direct(scorer, np.array(rows), np.flatnonzero(is_allowed))
    order = np.lexsort((neighbor, -score, artist))
    order = order[places(artist[order]) < k]
    return artist[order], neighbor[order], score[order]


def _score_all_pairs(scorer: Scorer, rows: np.ndarray, k: int, columns: np.ndarray) -> Entries:
    """Return at least each row's best `k`."""
    cut = len(columns) - min(k, len(columns))
    entries = [(rows[:0], columns[:0], scorer.bias[:0])]
    for block in np.array_split(rows, min(1 + len(rows) * len(columns) // _MAX_BLOCK_ELEMENTS, len(rows))):
        if len(columns):
            scores = scorer.score_block(block, columns)
            indices = np.nonzero((scores >= np.partition(scores, cut, axis=1)[:, [cut]]) & np.isfinite(scores))
            entries.append((block[indices[0]], columns[indices[1]], scores[indices]))
    artist, neighbor, score = map(np.concatenate, zip(*entries, strict=True))
    return artist, neighbor, score


def _sum_direct(scorer: Scorer, rows: np.ndarray, columns: np.ndarray) -> Entries:
    blocks = [lists.select_block(rows, columns) for lists in scorer.direct.values() if len(columns)]
    row_indices, column_indices, values = map(
        np.concatenate, zip((rows[:0], rows[:0], scorer.bias[:0]), *blocks, strict=True)
    )
    keys, groups = np.unique(rows[row_indices] << 32 | columns[column_indices], return_inverse=True)
    return keys >> 32, keys & 0xFFFFFFFF, np.bincount(groups, values, len(keys)).astype(np.float32)
