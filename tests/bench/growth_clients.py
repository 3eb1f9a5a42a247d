"""Growth on the clients' side: many queues, many connections, and more load than the cluster can take."""

import json
import resource
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from growth_tools import Figure, Sizes, run_one, run_together, total_rate
from measure import level_the_ground, wait_for_calm
from server_ramjet import Ramjet
from servers import MIB, BenchError, anonymous_mib

SHARD_PORT = 10911
PULL, MAX_OFFSET = 11, 30
WINDOW = 256


def many_queues(directory: Path, sizes: Sizes) -> Iterator[Figure]:
    """A topic has at most 1,024 queues on a shard, so both sides have one producer for each of several topics."""
    spread = [f"wide{number}" for number in range(sizes.topics)]
    with Ramjet(directory, 1, "async", sizes.segment_mib) as ramjet:
        ramjet.admin("topic", "create", "narrow", "--queues", 8)
        for topic in spread:
            ramjet.admin("topic", "create", topic, "--queues", sizes.queues_a_topic)

        def send(topics: list[str]) -> tuple[float, float]:
            """The rate, and the node's CPU for each message."""
            level_the_ground(2 * sizes.small_store_mib * MIB)
            flags, before_s = ("--duration", sizes.run, "--in-flight", WINDOW), ramjet.cpu_seconds()
            results = run_together(ramjet, [("produce", topic, *flags) for topic in topics])
            return total_rate(results), (ramjet.cpu_seconds() - before_s) * 1e6 / sum(r["messages"] for r in results)

        send(spread)  # Makes the queues' files.
        runs = [(*send(spread), *send(["narrow"] * sizes.topics)) for _ in range(sizes.runs)]
    wide, wide_us, narrow, narrow_us = map(median, zip(*runs, strict=True))
    yield Figure(f"Sends to {sizes.topics * sizes.queues_a_topic:,} queues", "to 8", wide, narrow, "/s")
    yield Figure("The node's CPU for each of those", "to 8", wide_us, narrow_us, "µs")


def request(code: int, fields: dict[str, object]) -> bytes:
    header = json.dumps({"code": code, "opaque": code, "flag": 0, "extFields": fields}).encode()
    return struct.pack(">II", len(header) + 4, len(header)) + header


def hold_pulls(stack: ExitStack, host: str, count: int) -> None:
    queue: dict[str, object] = {"topic": "idle", "queueId": 0}
    pull = queue | {
        "consumerGroup": "g",
        "queueOffset": 0,
        "maxMsgNums": 32,
        "sysFlag": 6,
        "suspendTimeoutMillis": 60_000,
    }
    for _ in range(count):
        connection = stack.enter_context(socket.create_connection((host, SHARD_PORT), timeout=30))
        connection.sendall(request(PULL, pull) + request(MAX_OFFSET, queue))
        if b'"opaque":%d' % MAX_OFFSET not in connection.recv(4096):  # So the pull before it is held.
            raise BenchError("a pull was not held")


def many_connections(directory: Path, sizes: Sizes) -> Iterator[Figure]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    crowded, alone, kib_each = [], [], []
    with Ramjet(directory, 1, "async", sizes.segment_mib) as ramjet:
        ramjet.admin("topic", "create", "idle")
        for _ in range(sizes.runs):
            alone.append(run_one(ramjet, "produce", "busy", "--duration", sizes.run)["messages_per_second"])
            before_mib = anonymous_mib(ramjet.pids()[0])
            with ExitStack() as stack:
                hold_pulls(stack, ramjet.address.partition(":")[0], sizes.connections)
                kib_each.append((anonymous_mib(ramjet.pids()[0]) - before_mib) * 1024 / sizes.connections)
                crowded.append(run_one(ramjet, "produce", "busy", "--duration", sizes.run)["messages_per_second"])
    held = f"{sizes.connections:,} connections with held pulls"
    yield Figure(f"Sends beside {held}", "without", median(crowded), median(alone), "/s")
    yield Figure(f"Memory for each of {held}", "the target", max(kib_each), 20, "KiB")


def overload(directory: Path, sizes: Sizes) -> Iterator[Figure]:
    """The producers keep to a timetable, and may have far more in flight than the nodes read."""
    producers = 4
    with Ramjet(directory, 3, "sync", sizes.segment_mib // 8) as ramjet:
        ramjet.admin("topic", "create", "busy")
        wait_for_calm(directory, sizes.calm_limit_s)

        def offer(*flags: object) -> tuple[float, float]:
            """The rate that was acknowledged, and the most memory that a node held meanwhile."""
            samples, is_over = [0.0], threading.Event()

            def watch() -> None:
                while not is_over.wait(0.02):
                    samples.append(max(map(anonymous_mib, ramjet.pids())))

            watcher = threading.Thread(target=watch)
            watcher.start()
            try:
                results = run_together(ramjet, [("produce", "busy", "--duration", sizes.run, *flags)] * producers)
            finally:
                is_over.set()
                watcher.join()
            return total_rate(results), max(samples)

        full_rate, full_mib = map(median, zip(*(offer("--in-flight", 1024) for _ in range(sizes.runs)), strict=True))
        twice = "--rate", round(2 * full_rate / producers), "--in-flight", 50_000
        rate, mib = map(median, zip(*(offer(*twice) for _ in range(sizes.runs)), strict=True))
    yield Figure("Sends when twice the full rate is offered", "at the full rate", rate, full_rate, "/s")
    yield Figure("Most memory of a node then", "at the full rate", mib, full_mib, "MiB")
