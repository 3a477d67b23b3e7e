"""The stages, and `build`, which runs them in order. A stage imports its libraries only when it runs."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import date
from functools import partial
from importlib import import_module
from typing import Any

from gatsy.config import Config, load_config
from gatsy.config.load import frames_by_place, from_mapping
from gatsy.errors import Damaged, GatsyError, InputError, StoreError, WrongMachine
from gatsy.extras import require
from gatsy.progress import log, recorded
from gatsy.reader import Neighbors
from gatsy.release.publish import publish, report_network
from gatsy.release.retries import start_run
from gatsy.release.scratch import drop_scratch, give_up, has_lost_scratch
from gatsy.signals import endings_raised, follows_interrupt
from gatsy.store import paths
from gatsy.store.attempts import Attempt, settle
from gatsy.store.base import Json, to_json
from gatsy.store.leases import leased
from gatsy.store.pointer import now
from gatsy.store.runs import Run, new_run_id


class _ScratchLost(InputError):
    """The run's scratch was cleared before it was trained."""


def build(
    config: str | os.PathLike[str] | Mapping[str, Any],
    data: Mapping[str, Any] | None = None,
    run_id: str | None = None,
    as_of: date | str | None = None,
) -> Neighbors:
    """Run the stages in this process, publish the run, and return its table.

    `config` is a YAML file's path, or what it would hold. `data` gives pandas, Arrow or Spark frames for the sources
    and tables that have no `path`. A running Spark is used, and left as it was. Failures raise a `GatsyError`.
    """
    if isinstance(config, str | os.PathLike):
        path = os.path.abspath(config)
        loaded = load_config(os.fspath(config))
    else:
        path = None
        loaded = from_mapping(config)
    frames = frames_by_place(loaded, data or {})
    require("spark", "train")

    start = partial(start_run, loaded, run_id or new_run_id(), _as_date(as_of), frames=frames.keys())
    run = trained_run(start, frames)
    publish(run, config_path=path or run.store.location)
    return Neighbors(run.store)


def trained_run(
    start: Callable[[], Run],
    frames: dict[str, Any] | None = None,
    before_training: Callable[[Run], None] = lambda _: None,
) -> Run:
    """Take the run that `start` gives up to its tables. However that ends, it leaves no scratch."""

    def try_once() -> Run:
        run = start()
        log.info("Run %s", run.id)
        with endings_raised(), _given_up_on(BaseException, run), leased(run.store, run.id, whole_run=True):
            run = build_graph(run, frames)
            before_training(run)
            train(run)
        return run

    # A process that stalls for long is taken for dead. `start` then gives the run a new folder.
    with suppress(_ScratchLost):
        return try_once()
    return try_once()


def is_first_rank() -> bool:
    """Under torchrun, one process speaks for all."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def lone_stage(run: Run) -> Iterator[None]:
    """Around a stage that a scheduler may try again, which needs the scratch. No retry mends wrong input."""
    if not is_first_rank():
        yield
        return
    with endings_raised(), _given_up_on(InputError, run, but=WrongMachine), leased(run.store, run.id, whole_run=False):
        yield


@contextmanager
def _given_up_on(failure: type[BaseException], run: Run, but: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    try:
        yield
    except but:
        raise
    except failure:
        with suppress(OSError, StoreError):
            give_up(run.store, run.id)
        raise


def _as_date(day: date | str | None) -> date | None:
    try:
        return None if day is None else date.fromisoformat(str(day)[:10])
    except ValueError:
        raise InputError(f'as_of is "{day}", not a date such as 2026-03-31.') from None


def _is_due(run: Run, stage: str) -> bool:
    # Read in this order, a run that is finished and published in between is still seen as finished.
    sealed = run.is_sealed()
    if run.marker(stage):
        log.info("Run %s has finished %s already.", run.id, stage)
        return False
    # No manifest lists the files of graph-stats.
    if sealed and stage != "graph-stats":
        raise InputError(f"run {run.id} has been published, so {stage} may not write to it.")
    return True


def _attempt(attempt: Attempt, work: Callable[[Attempt], Json | None]) -> None:
    """Try a stage. `work` gives its marker, or None where another process is to."""
    store = attempt.store
    stage = attempt.stage

    def keep_log(failed: bool) -> str:
        key = paths.of_run(attempt.run_id, paths.stage_log(stage, attempt.name if failed else None))
        with suppress(OSError, StoreError):
            if is_first_rank():
                store.write(key, record.getvalue().encode())
        return store.address(key)

    with recorded() as record:
        try:
            marker = work(attempt)
            if marker is None:
                return
            won = attempt.finish(marker | {"finished_at": now()})
        except Exception as error:
            if follows_interrupt(error):
                raise KeyboardInterrupt from None
            # A winner deletes the others' files, and training's winner the scratch.
            won = False
            if not _has_winner(attempt):
                # The log of wrong input may quote that input.
                if not isinstance(error, InputError | StoreError):
                    log.error("The stage's log is at %s", keep_log(failed=True))
                raise
        if won:
            keep_log(failed=False)
        else:
            log.info("Another attempt at run %s has finished %s first.", attempt.run_id, stage)


def _has_winner(attempt: Attempt) -> bool:
    with suppress(OSError, GatsyError):
        marker = attempt.store.read_json(paths.of_run(attempt.run_id, paths.marker(attempt.stage)))
        if marker and marker.get("attempt") != attempt.name:
            return settle(attempt.store, attempt.run_id, attempt.stage) is not None
    return False


def graph_session(config: Config, frames: Mapping[str, Any] | None = None) -> AbstractContextManager[Any]:
    from gatsy.spark.session import SHORT_JOBS, is_spark_frame, spark_session

    sources = config.sources.values()
    in_catalog = any(source.table for source in sources)
    given = next((frame.sparkSession for frame in (frames or {}).values() if is_spark_frame(frame)), None)
    # Without a table or a join, the JVM only passes rows on.
    tuning = {} if in_catalog or any(source.lookup for source in sources) else SHORT_JOBS
    return spark_session(tuning | config.spark, in_catalog, given, _load_libraries)


def _load_libraries() -> None:
    """Much of this time is numba's, at the first call of any kernel."""
    import pyarrow as pa

    from gatsy.arrays.hashing import hash_texts

    hash_texts(pa.array([""]))
    import_module("pyarrow.acero")


def build_graph(run: Run, frames: dict[str, Any] | None = None) -> Run:
    """The run as its graph was built: if another attempt won, by what that one froze."""
    if not _is_due(run, "build-graph"):
        return Run.open(run.store, run.id, run.config)
    require("spark")

    def work(attempt: Attempt) -> Json:
        try:
            with graph_session(run.config, frames) as spark:
                from gatsy.graph.build import build_graph
                from gatsy.ingest.run_inputs import RunInputs

                marker = build_graph(RunInputs(run, spark, frames or {}), attempt)
            return marker | {"files": [*marker["files"], attempt.write(paths.FROZEN, to_json(run.frozen))]}
        except BaseException:
            # No retry uses this attempt's files, and its scratch is among them.
            with suppress(OSError, StoreError):
                run.store.delete(attempt.folder)
            raise

    try:
        _attempt(Attempt(run.store, run.id, "build-graph"), work)
    except InputError:
        # A run whose input is wrong has made nothing. Forgetting it lets the same id take the repaired input.
        if not run.marker("build-graph"):
            run.store.delete(run.key(paths.STARTED))
        raise
    return Run.open(run.store, run.id, run.config)


def graph_stats(run: Run) -> None:
    run.finished("build-graph")
    if _is_due(run, "graph-stats"):
        require("spark")
        from gatsy.graph.network import network_stage

        _attempt(Attempt(run.store, run.id, "graph-stats"), lambda attempt: network_stage(run, attempt))
        report_network(run)


def train(run: Run) -> None:
    def work(attempt: Attempt) -> Json | None:
        _require_scratch(run)
        from gatsy.training.stage import train_stage

        try:
            return train_stage(run, attempt)
        except Damaged:
            _require_scratch(run)
            raise

    run.finished("build-graph")
    if _is_due(run, "train"):
        require("train")
        _attempt(Attempt(run.store, run.id, "train"), work)
    if run.marker("train"):
        drop_scratch(run.store, run.id)


def _require_scratch(run: Run) -> None:
    if has_lost_scratch(run):
        raise _ScratchLost(
            f"run {run.id} cannot be trained: it was taken to have ended, and its scratch was cleared. "
            f"Run `gatsy build-graph` again, with --run-id {run.requested_id}."
        )
