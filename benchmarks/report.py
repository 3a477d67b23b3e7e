"""Costs, printed as rows of a Markdown table."""

import ctypes
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float | None = None

    def __str__(self) -> str:
        scale, unit = (1, "s") if self.seconds >= 0.1 else (1e3, "ms") if self.seconds >= 1e-4 else (1e6, "µs")
        return f"{self.seconds * scale:.3g} {unit}" + (f", {self.gigabytes:.2g} GB" if self.gigabytes else "")


def _resident(field: str) -> float:
    return float(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e9


def memory_growth() -> Callable[[], float]:
    """A function that tells how far this process's peak has risen above what it holds now, in GB."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    return lambda: _resident("VmHWM") - before


def best_of(times: int, work: Callable[[], object]) -> Cost:
    spans, grown = [], memory_growth()
    for _ in range(times):
        start = time.perf_counter()
        work()
        spans.append(time.perf_counter() - start)
    return Cost(min(spans), grown() if grown() >= 0.01 else None)


def compare(work: str, ours: Cost, peer: str, theirs: Cost, note: str = "") -> None:
    row(work, ours, f"{peer}: {theirs}", f"{theirs.seconds / ours.seconds:.3g}x", note)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main(benchmarks: dict[str, Callable[[], None]]) -> None:
    """Run those named on the command line, or all."""
    if unknown := set(sys.argv[1:]) - benchmarks.keys():
        sys.exit(f"no benchmark {', '.join(unknown)}. There are: {', '.join(benchmarks)}")
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
