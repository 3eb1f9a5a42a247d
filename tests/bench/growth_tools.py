"""What the growth scenarios share: their sizes, their results, and loads that run side by side."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from server_ramjet import RAMJET, Ramjet
from servers import BenchError

LOAD_TIMEOUT_S = 600
KEEP_ALL = {"retention-size": "none"}


@dataclass(frozen=True)
class Sizes:
    runs: int
    run: str
    topics: int
    queues_a_topic: int
    connections: int
    segment_mib: int
    small_store_mib: int
    calm_limit_s: float


FULL = Sizes(
    runs=3,
    run="4s",
    topics=10,
    queues_a_topic=1000,
    connections=5000,
    segment_mib=1024,
    small_store_mib=1024,
    calm_limit_s=30,
)
QUICK = Sizes(
    runs=1,
    run="200ms",
    topics=2,
    queues_a_topic=20,
    connections=50,
    segment_mib=64,
    small_store_mib=8,
    calm_limit_s=0.05,
)


@dataclass(frozen=True)
class Figure:
    what: str
    beside: str
    value: float
    baseline: float
    unit: str

    def cells(self) -> list[str]:
        values = [f"{value:,.{0 if value >= 100 else 2}f} {self.unit}" for value in (self.value, self.baseline)]
        return [self.what, self.beside, *values, f"{self.value / self.baseline:.2f}"]


@contextmanager
def started(ramjet: Ramjet, *words: object) -> Iterator[subprocess.Popen[bytes]]:
    """A `ramjet bench` that ends with the block."""
    command = [str(word) for word in (RAMJET, "--server", ramjet.address, "--json", "bench", *words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def result_of(process: subprocess.Popen[bytes]) -> Any:
    output, errors = process.communicate(timeout=LOAD_TIMEOUT_S)
    if process.returncode != 0:
        raise BenchError(f"a load failed: {errors.decode(errors='replace')}")
    return json.loads(output)


def run_together(ramjet: Ramjet, loads: Sequence[Sequence[object]]) -> list[Any]:
    if not loads:
        return []
    with started(ramjet, *loads[0]) as first:
        others = run_together(ramjet, loads[1:])
        return [result_of(first), *others]


def run_one(ramjet: Ramjet, *words: object) -> Any:
    return run_together(ramjet, [words])[0]


def total_rate(results: Sequence[Any]) -> float:
    return float(sum(result["messages_per_second"] for result in results))


def fill(ramjet: Ramjet, topic: str, mib: int) -> int:
    """Adds about that much to the log, in messages of 1 KiB. Returns how many."""
    count = mib * 875 // 64 * 64
    run_one(ramjet, "produce", topic, "--count", count, "--batch", 64, "--in-flight", 16)
    return count
