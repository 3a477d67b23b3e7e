"""Network statistics beside the training of `gatsy run`."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gatsy.config.fields import seconds
from gatsy.progress import log, step
from gatsy.release.publish import report_network
from gatsy.store.runs import Run


@contextmanager
def graph_stats_beside(run: Run, arguments: list[str]) -> Iterator[None]:
    """Run graph-stats in a process of its own, and wait for it after the block. However it ends, the run goes on."""
    limits = run.config.network
    if run.marker("graph-stats") or run.is_sealed() or not limits.max_edges:
        yield
        return
    if run.finished("build-graph")["statistics"]["edges"] > limits.max_edges:
        log.info("No network statistics: the graph has more edges than network.max_edges.")
        yield
        return

    command = [sys.executable, "-m", "gatsy", "graph-stats", *arguments, "--run-id", run.id]
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said)
        # It takes only the time that training leaves.
        os.setpriority(os.PRIO_PROCESS, process.pid, 19)
        try:
            yield
            with step("Waiting for network statistics", {}), suppress(subprocess.TimeoutExpired):
                process.wait(seconds(limits.wait))
        finally:
            late = process.poll() is None
            process.kill()
            process.wait()

        if run.marker("graph-stats"):
            report_network(run)
        elif late:
            log.warning("No network statistics: they were not ready within network.wait (%s).", limits.wait)
        else:
            said.seek(0)
            last = said.read().strip().rpartition("\n")[2]
            log.warning("No network statistics: %s", last.rpartition("No network statistics: ")[2][:500])
