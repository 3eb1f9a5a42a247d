"""What the benchmark needs of any system: its processes, their cost, and an end to them."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20
START_TIMEOUT_S = 90
STOP_TIMEOUT_S = 20


class BenchError(Exception):
    """The benchmark cannot go on; the message says why."""


def child_environment() -> dict[str, str]:
    """Without the caller's variables that would reconfigure a server or a client."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("RAMJET_", "ROCKETMQ_", "NAMESRV_", "NATS_"))}


def dying_with_us(command: Sequence[object]) -> list[str]:
    return ["setpriv", "--pdeathsig", "KILL", *map(str, command)]


def spawn(command: Sequence[object], output: Path, errors: Path | None = None) -> subprocess.Popen[bytes]:
    with output.open("wb") as stdout, (errors or output).open("ab") as stderr:
        return subprocess.Popen(
            dying_with_us(command),
            cwd=output.parent,
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr if errors else stdout,
        )


def proc_value(path: str, key: str) -> str:
    """From a file of `key: value` lines; empty if it has no such key."""
    pairs = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for name, _, value in pairs if name.strip() == key), "")


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads, ended ones included."""
    return time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid() gives; /proc counts only whole ticks.


def compiler_seconds(pid: int) -> float:
    """The part of that which a JVM has spent compiling."""
    ticks = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name, _, after_name = (thread / "stat").read_text().rpartition(")")
            ticks += sum(map(int, after_name.split()[11:13])) if "CompilerThre" in name else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def anonymous_mib(pid: int) -> float:
    return int(proc_value(f"/proc/{pid}/status", "RssAnon").removesuffix("kB")) / 1024


def is_listening(address: str) -> bool:
    host, _, port = address.partition(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def as_properties(settings: Mapping[str, object]) -> str:
    return "".join(f"{key}={value}\n" for key, value in settings.items())


def as_text(settings: Mapping[str, object]) -> str:
    return ", ".join(f"`{key}={value}`" for key, value in settings.items())


class Server(ABC):
    """One system under test, with all its processes. It runs, in a folder of its own, for the length of a `with`."""

    nodes: int  # Each keeps a copy of what is sent.

    def __init__(self, label: str, address: str, parent_directory: Path) -> None:
        self.label = label
        self.address = address
        self.directory = Path(tempfile.mkdtemp(prefix="server-", dir=parent_directory))
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    @abstractmethod
    def start(self) -> None:
        """Starts each process with start_process, and returns once clients can use them."""

    def start_process(self, name: str, command: Sequence[object]) -> None:
        self._processes[name] = spawn(command, self.directory / f"{name}.log")

    def kill_process(self, name: str) -> None:
        process = self._processes.pop(name)
        process.kill()
        process.wait(STOP_TIMEOUT_S)

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while not condition():
            self.check_alive()
            if time.monotonic() > deadline:
                raise BenchError(f"{self.label}: waited {START_TIMEOUT_S} s for {what}\n{self.logs()}")
            time.sleep(0.005)

    def wait_until_done(self, attempt: Callable[[], object], what: str) -> None:
        """Repeats it for as long as it raises BenchError."""

        def succeeds() -> bool:
            with contextlib.suppress(BenchError):
                attempt()
                return True
            return False

        self.wait_until(succeeds, what)

    def logs(self) -> str:
        texts = {name: (self.directory / f"{name}.log").read_text(errors="replace") for name in self._processes}
        return "\n".join(f"--- {name}\n{text[-2000:]}" for name, text in texts.items())

    def check_alive(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise BenchError(f"{self.label}: {name} exited with status {process.returncode}\n{self.logs()}")

    def pids(self) -> list[int]:
        self.check_alive()
        return [process.pid for process in self._processes.values()]

    def wait_until_quiet(self) -> None:  # noqa: B027
        """For the end of any work that a run has left behind, which the next system's run must not pay for."""

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.pids()))

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # The data is thrown away, so there is nothing for a clean stop to save.
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.wait(STOP_TIMEOUT_S)
        shutil.rmtree(self.directory)
