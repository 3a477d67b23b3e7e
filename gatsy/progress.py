"""What a stage is doing: live on a terminal, plain log lines elsewhere."""

import io
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("gatsy")

_LAYOUT = "%(asctime)s %(levelname)s %(message)s"
_TIME = "%Y-%m-%d %H:%M:%S"
Advance = Callable[[int, int], None]


def show_log() -> None:
    """Send gatsy's log to standard error."""
    handler = logging.StreamHandler()
    layout = "%(message)s" if sys.stderr.isatty() else _LAYOUT
    handler.setFormatter(logging.Formatter(layout, _TIME))
    handler.setLevel(logging.INFO)
    log.handlers[:] = [handler]
    log.setLevel(logging.DEBUG)
    log.propagate = False


@contextmanager
def recorded() -> Iterator[io.StringIO]:
    """Record the whole log, with libraries' warnings, which the terminal is then spared."""
    record = io.StringIO()
    handler = logging.StreamHandler(record)
    handler.setFormatter(logging.Formatter(_LAYOUT, _TIME))
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, category, *_, **__: log.debug("%s: %s", category.__name__, message)
            yield record
    finally:
        log.removeHandler(handler)


@contextmanager
def step(title: str, timings: dict[str, float]) -> Iterator[Advance]:
    """Time a step into `timings`. The function that it yields takes (done, total)."""
    start = time.perf_counter()
    live = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    with _bar(title) if live else _lines(title) as advance:
        yield advance
    timings[title] = round(time.perf_counter() - start, 2)
    log.info("%s: done in %.1f s", title, timings[title])


@contextmanager
def _bar(title: str) -> Iterator[Advance]:
    from rich import console, progress

    columns = [
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    ]
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def _lines(title: str) -> Iterator[Advance]:
    last = time.monotonic()

    def advance(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > 15:
            last = time.monotonic()
            log.info("%s: %d of %d", title, done, total)

    log.info("%s", title)
    yield advance
