"""A run's tables, as tensors."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.torch
import torch
from torch import Tensor

from gatsy.config import Config
from gatsy.config.sources import Gives
from gatsy.distributed.context import DistributedContext
from gatsy.model.sparse import CsrMatrix, add_matrices, symmetrize
from gatsy.scoring.stored import read_lists, read_vectors
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.lists import as_weights, linked_depth
from gatsy.store.tables import read_file, read_table, under

_SCALE_DEPTH = 20


@dataclass(frozen=True)
class RunData:
    """Every method reads anew, so the caller's scope decides how long a tensor lives."""

    store: Store
    files: list[Json]
    config: Config
    device: torch.device
    artists: pa.Table

    @classmethod
    def load(cls, store: Store, files: list[Json], config: Config, device: torch.device) -> "RunData":
        return cls(store, files, config, device, read_table(store, files, paths.ARTISTS))

    @property
    def artist_count(self) -> int:
        return self.artists.num_rows

    def get_source_names(self, *kinds: Gives) -> list[str]:
        return [name for name, source in self.config.sources.items() if source.gives in kinds]

    def get_linking_sources(self) -> list[str]:
        """Return the sources whose lists make up the graph. The paper's network takes tags as features."""
        names = self.get_source_names("log", "terms", "edges")
        return (self.config.model.recipe == "paper" and self.get_source_names("log", "edges")) or names

    def to_tensor(self, values: pa.ChunkedArray | pa.Array | np.ndarray) -> Tensor:
        return torch.from_numpy(np.asarray(values).copy()).to(self.device)

    def get_column(self, name: str) -> Tensor:
        return self.to_tensor(self.artists[name])

    def get_split_mask(self, *splits: str) -> Tensor:
        return self.to_tensor(pc.is_in(self.artists["split"].fill_null("train"), pa.array(splits)))

    def find_indices(self, ids: pa.ChunkedArray) -> Tensor:
        """Return each id's index, or -1 if the run lacks it."""
        return self.to_tensor(pc.index_in(ids, self.artists["id"].combine_chunks()).fill_null(-1)).long()

    def has_table(self, directory: str) -> bool:
        return bool(under(self.files, directory))

    def read_table(self, directory: str, columns: list[str] | None = None) -> pa.Table:
        return read_table(self.store, self.files, directory, columns)

    def read_vectors(self, directory: str) -> Tensor:
        return torch.from_numpy(read_vectors(self.store, self.files, directory)).to(self.device)

    def read_host_lists(self, directory: str, source: str, *columns: str) -> list[CsrMatrix]:
        """Return a source's lists on the host, as a matrix for each of `columns`."""
        matrices = read_lists(self.store, self.files, paths.of_source(directory, source), self.artist_count, columns)
        return [CsrMatrix.from_arrays(arrays) for arrays in matrices]

    def read_lists(self, source: str, directory: str = paths.EDGES) -> CsrMatrix:
        """Return a source's lists on the device, with the positive weights that sums and messages need."""
        return self.to_weights(self.read_host_lists(directory, source, "score")[0].to(self.device), source)

    def to_weights(self, lists: CsrMatrix, source: str) -> CsrMatrix:
        return lists.with_values(as_weights(lists.values, getattr(self.config.sources[source], "measure", None)))

    def read_weights(self) -> dict[str, Tensor]:
        """Return the network's weights, or {} for a run without any. Nothing is unpickled from the store."""
        records = [file for file in self.files if paths.within_run(file["path"]) == paths.WEIGHTS]
        return safetensors.torch.load(read_file(self.store, records[0])) if records else {}

    def fuse_lists(self, lists: dict[str, CsrMatrix], k: int | None = None) -> CsrMatrix:
        """Return the weighted sum of the sources' `lists`. `k` truncates all but given edges."""
        matrices = []
        for name, matrix in lists.items():
            source = self.config.sources[name]
            matrix = matrix.to(self.device)
            truncated = matrix.truncate_rows(k and linked_depth(source.kind, k))
            matrices.append(truncated.with_values(truncated.values * (source.weight / compute_scale(matrix))))
        if len(matrices) > 1:
            return add_matrices(matrices).coalesce("sum")
        return matrices[0] if matrices else CsrMatrix.empty(self.artist_count, self.device)

    def read_fused_lists(self, sources: list[str], k: int | None = None) -> CsrMatrix:
        return self.fuse_lists({name: self.read_lists(name) for name in sources}, k)

    def read_graph(self, context: DistributedContext) -> CsrMatrix:
        """Return the undirected graph of all stored lists."""
        return symmetrize(self.read_fused_lists(self.get_linking_sources(), self.config.graph.k), context)

    def read_given_edges(self, context: DistributedContext) -> CsrMatrix:
        """Return the undirected graph of the `edges` sources."""
        return symmetrize(self.read_fused_lists(self.get_source_names("edges")), context)


def compute_scale(lists: CsrMatrix) -> float:
    """Return the mean top-20 score. Dividing by it puts sources on one scale."""
    return float(lists.truncate_rows(_SCALE_DEPTH).values.mean(dtype=torch.double)) if lists.entry_count else 1.0
