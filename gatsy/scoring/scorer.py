"""The score of a pair of artists. It runs on numpy arrays too, so `explain`, `mix` and `strip` need no torch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import inf
from typing import Any

from gatsy.arrays.sparse import CsrArrays, get_namespace, locate_sorted

# The component of an artist of which nothing is known. It has no list, and is in none.
NO_COMPONENT = -1


@dataclass(frozen=True)
class Scorer:
    """score(i, j) = embeddings[i] · embeddings[j] + bias[j] + direct[i, j], or -inf across components."""

    embeddings: Any  # [artists, d]
    term_widths: dict[str, int]
    """The embedding's columns, by term and in order."""
    bias: Any  # [artists]
    components: Any  # [artists]
    direct: dict[str, CsrArrays] = field(default_factory=dict)
    """By source, its stored lists times its factor."""
    reranker: Callable[[Any, Any], Any] | None = None
    """Maps [rows] and their best [rows, candidates] to corrections of the scores. Only those candidates are ranked."""

    @property
    def artist_count(self) -> int:
        return len(self.components)

    @property
    def is_known(self) -> Any:
        return self.components != NO_COMPONENT

    def split_terms(self, embeddings: Any) -> dict[str, Any]:
        """Return each term's columns of [..., d] `embeddings`."""
        ends = accumulate(self.term_widths.values())
        return {
            name: embeddings[..., end - width : end]
            for (name, width), end in zip(self.term_widths.items(), ends, strict=True)
        }

    def score_block(self, rows: Any, columns: Any, excluded: CsrArrays | None = None) -> Any:
        """Return [rows, columns] scores, for sorted `columns`. An artist itself and `excluded` pairs get -inf."""
        scores = self._score_vectors(self.embeddings[rows], self.components[rows], columns)
        for lists in self.direct.values():
            row_indices, column_indices, values = lists.select_block(rows, columns)
            scores[row_indices, column_indices] += values
        if excluded is not None:
            scores[excluded.select_block(rows, columns)[:2]] = -inf
        column_indices, is_column = locate_sorted(columns, rows)
        scores[get_namespace(rows).where(is_column)[0], column_indices[is_column]] = -inf
        return scores

    def explain_pair(self, artist: int, neighbor: int) -> dict[str, float]:
        """Return the terms of one pair's score, apart from the reranker's."""
        xp = get_namespace(self.bias)
        products = self.split_terms(self.embeddings[artist] * self.embeddings[neighbor])
        terms = {name: float(values.sum()) for name, values in products.items()}
        for name, lists in self.direct.items():
            terms[f"direct.{name}"] = float(lists.select_block(xp.asarray([artist]), xp.asarray([neighbor]))[2].sum())
        return terms | {"popularity": float(self.bias[neighbor])}

    def mix_embeddings(self, rows: Any) -> Any:
        """Return a [1, d] vector that has, in each term, the direction of the rows' mean and the longest's length."""
        means = []
        for vectors in self.split_terms(self.embeddings[rows]).values():
            mean = vectors.mean(0)[None]
            length = float((mean**2).sum()) ** 0.5
            means.append(mean * (float((vectors**2).sum(1).max()) ** 0.5 / length) if length else mean)
        return get_namespace(rows).concatenate(means, axis=1)

    def connect_artists(self, rows: Any) -> "Scorer":
        """Return a scorer in which the components of `rows` are one."""
        xp = get_namespace(rows)
        labels = self.components[rows]
        return replace(self, components=xp.where(xp.isin(self.components, labels), labels.max(), self.components))

    def score_mixture(self, rows: Any) -> Any:
        """Return the [artists] scores of a fictitious artist that resembles `rows`."""
        connected = self.connect_artists(rows)
        return connected._score_vectors(self.mix_embeddings(rows), connected.components[rows[:1]], slice(None))[0]

    def _score_vectors(self, vectors: Any, components: Any, columns: Any) -> Any:
        xp = get_namespace(vectors)
        if not isinstance(columns, slice) and len(columns) == self.artist_count:
            columns = slice(None)
        bias, column_components = self.bias[columns], self.components[columns]

        def mask_bias(labels: Any) -> Any:
            return xp.where((labels[:, None] == column_components) & (labels[:, None] != NO_COMPONENT), bias, -inf)

        # Nearly all rows are in one component, and share one masked bias.
        scores = vectors @ self.embeddings[columns].T
        outliers = xp.where(components != components[0])[0]
        outlier_scores = scores[outliers] + mask_bias(components[outliers])
        scores += mask_bias(components[:1])
        scores[outliers] = outlier_scores
        return scores
