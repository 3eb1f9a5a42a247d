"""Runs any workload against any server, and finds what it cost."""

import contextlib
import mmap
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from servers import MIB, BenchError, Server, anonymous_mib, cpu_seconds, spawn
from workloads import Outcome, Workload

RUN_TIMEOUT_S = 180
CALM_S = 2.5
STALL_S = 0.01


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    cpu_us_per_message: float


@dataclass
class Series:
    """Runs of one workload on one server."""

    server: str
    workload: str
    runs: list[Run] = field(default_factory=list)


@dataclass(frozen=True)
class Idle:
    """Each figure is that of the server's most costly process."""

    server: str
    when: str
    anonymous_mib: float
    percent_of_a_core: float


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def level_the_ground(size: int) -> None:
    """Writes out what other runs have left dirty, and touches memory for that many bytes of page cache.

    A virtual machine gives free memory back to its host, and the first touch of it can then cost more than a send.
    """
    os.sync()
    with mmap.mmap(-1, size + 64 * MIB, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(len(range(0, len(memory), mmap.PAGESIZE)))


def wait_for_calm(directory: Path, limit_s: float) -> None:
    """Waits until small flushes have been prompt for a while, as a run that measures latency needs.

    A virtual machine gives memory back to its host in rounds two seconds apart, and its disk can stall in each. So
    level_the_ground must not come before such a run.
    """
    os.sync()
    deadline, calm_since = time.monotonic() + limit_s, time.monotonic()
    with tempfile.TemporaryFile(dir=directory, buffering=0) as probe:
        while (began := time.monotonic()) < min(deadline, calm_since + CALM_S):
            os.pwrite(probe.fileno(), b"x", 0)
            os.fdatasync(probe.fileno())
            if time.monotonic() - began > STALL_S:
                calm_since = time.monotonic()
            time.sleep(0.002)
    if limit_s > CALM_S and began < calm_since + CALM_S:
        progress(f"The disk still stalls after {limit_s:g} s, which will show in the next run's latency.")


def disk_use_mib(directory: Path) -> int:
    blocks = 0
    for folder, _, files in os.walk(directory):
        for name in files:
            with contextlib.suppress(FileNotFoundError):  # The servers delete old files meanwhile.
                blocks += Path(folder, name).stat().st_blocks
    return blocks * 512 // MIB


@dataclass(frozen=True)
class Meter:
    directory: Path  # Holds all servers' data.
    disk_limit_mib: int
    settle_s: float  # CPU is counted for this long after a run, for the flushes that it leaves behind.

    def run(self, server: Server, workload: Workload) -> Run:
        cpu_before = server.cpu_seconds()
        outcome = self._drive(server, workload)
        time.sleep(self.settle_s)
        cpu_us = (server.cpu_seconds() - cpu_before) * 1e6 / outcome.messages
        progress(
            f"{server.label}: {workload.label}: {outcome.messages_per_second:,.0f} messages/s, "
            f"{cpu_us:.2f} us of CPU each, {outcome.errors} errors"
        )
        return Run(outcome, cpu_us)

    def idle(self, server: Server, when: str, seconds: float) -> Idle:
        time.sleep(2 * self.settle_s)
        start, before = time.monotonic(), {pid: cpu_seconds(pid) for pid in server.pids()}
        time.sleep(seconds)
        busiest_s = max(cpu_seconds(pid) - before[pid] for pid in server.pids())
        percent = 100 * busiest_s / (time.monotonic() - start)
        idle = Idle(server.label, when, max(map(anonymous_mib, server.pids())), percent)
        progress(f"{server.label}: idle {when}: {idle.anonymous_mib:.1f} MiB, {percent:.1f}% of a core")
        return idle

    def _drive(self, server: Server, workload: Workload) -> Outcome:
        output, errors = self.directory / "load.out", self.directory / "load.err"
        errors.unlink(missing_ok=True)
        load = spawn(workload.command(server.address), output, errors)
        try:
            self._watch(load)
        finally:
            load.kill()
            load.wait()
        server.check_alive()
        # A run with some errors may exit with 1, and is still a result.
        with contextlib.suppress(ValueError, KeyError):
            outcome = workload.parse(output.read_text())
            if outcome.messages > 0:
                return outcome
        raise BenchError(
            f"{server.label}: {workload.label} moved no message, and exited with status {load.returncode}\n"
            f"{output.read_text()}{errors.read_text()}{server.logs()}"
        )

    def _watch(self, load: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + RUN_TIMEOUT_S
        while time.monotonic() < deadline:
            if (used_mib := disk_use_mib(self.directory)) > self.disk_limit_mib:
                raise BenchError(f"the servers hold {used_mib} MiB, over the limit of {self.disk_limit_mib} MiB")
            with contextlib.suppress(subprocess.TimeoutExpired):
                load.wait(1)
                return
        raise BenchError(f"the load did not end within {RUN_TIMEOUT_S} s")
