"""A run's scratch space. It holds graphs with pairs of only two listeners, and only `train` needs it."""

from gatsy.release.history import Entry
from gatsy.store import paths
from gatsy.store.attempts import settle
from gatsy.store.base import Store
from gatsy.store.leases import read_leases
from gatsy.store.pointer import ago
from gatsy.store.runs import Run
from gatsy.store.tables import under

# How long a run may wait for its next stage.
_WAIT_SECONDS = 24 * 3600


def drop_scratch(store: Store, run_id: str) -> None:
    # Were the graph's files still on their way, they would bring it back.
    settle(store, run_id, "build-graph")
    store.delete(paths.of_run(run_id, paths.SCRATCH))


def has_lost_scratch(run: Run) -> bool:
    """Whether the run has a graph, and can no longer be trained on it."""
    graph = run.marker("build-graph")
    needed = {file["path"] for file in under(graph["files"], paths.SCRATCH)} if graph else set()
    # Read in this order, a run that is trained in between is seen as trained.
    return bool(needed - set(run.store.keys(run.key(paths.SCRATCH)))) and run.marker("train") is None


def give_up(store: Store, run_id: str) -> None:
    """Clear the scratch of a run that has ended, unless another process is at work on it."""
    folders = _scratch_folders(store, run_id)
    if not any(lease.is_held() for lease in read_leases(store, run_id).values()):
        for folder in folders:
            store.delete(folder)


def clear_if_over(store: Store, run: Entry) -> bool:
    """Clear the scratch of a run that was trained, killed or forgotten, and say whether there was any."""
    folders = _scratch_folders(store, run.run_id)
    if not folders or not _is_over(store, run):
        return False
    for folder in folders:
        store.delete(folder)
    return True


def _is_over(store: Store, run: Entry) -> bool:
    leases = read_leases(store, run.run_id).values()
    if settle(store, run.run_id, "train"):
        return True
    if any(lease.is_held() for lease in leases):
        return False
    # The retry of a whole run builds what it lacks, and that of a graph job everything. A lone `train` cannot.
    if any(lease.whole_run for lease in leases) or (leases and not settle(store, run.run_id, "build-graph")):
        return True
    return max([run.active_at, *(lease.renewed_at for lease in leases)]) < ago(_WAIT_SECONDS)


def _scratch_folders(store: Store, run_id: str) -> list[str]:
    """The run's own, and its attempts'. List them before reading leases, so that no later attempt's is among them."""
    settle(store, run_id, "build-graph")
    attempts = paths.of_run(run_id, paths.attempts("build-graph"))
    owners = [*(f"{attempts}/{name}" for name in store.folders(attempts)), paths.of_run(run_id)]
    return [folder for owner in owners if store.keys(folder := f"{owner}/{paths.SCRATCH}")]
