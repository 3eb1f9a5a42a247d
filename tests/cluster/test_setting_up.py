"""What people meet as they deploy: the service manager, and addresses that are wrong or change."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import Broker, NameService, bodies_of, numbered
from harness import DEADLINE_S, RAMJETD, run

TOPIC = "kept"
BODIES = numbered(5)


@contextlib.contextmanager
def service_manager(name):
    """Gives a function that waits for the next notification."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(name.replace("@", "\0"))
        listener.settimeout(DEADLINE_S)
        yield lambda: dict(line.split("=", 1) for line in listener.recv(4096).decode().splitlines())


@pytest.mark.parametrize("form", ["{directory}/notify", "@ramjet-test-{network}"])
def test_a_node_says_that_it_is_ready_once_its_ports_are_open(make_cluster, form):
    cluster = make_cluster(1, start=False)
    (node,) = cluster.nodes
    name = form.format(directory=cluster.directory, network=cluster.network)
    with service_manager(name) as next_notification:
        node.start(env={"NOTIFY_SOCKET": name})
        assert next_notification() == {"READY": "1", "STATUS": f"Serving clients at {node.server}"}
        NameService(node).route("TBW102").ok()
        Broker(node).send(TOPIC, b"first").ok()
        node.stop()
        assert next_notification()["STOPPING"] == "1"


def test_the_first_founder_does_not_keep_its_service_manager_waiting_for_the_others(make_cluster):
    cluster = make_cluster(2, start=False)
    first, second = cluster.nodes
    name = f"{cluster.directory}/notify"
    with service_manager(name) as next_notification:
        first.start(env={"NOTIFY_SOCKET": name})
        said = next_notification()
        assert said["READY"] == "1" and "waiting for the other founders" in said["STATUS"]
        second.start(env={"NOTIFY_SOCKET": f"{cluster.directory}/absent"})
        assert next_notification()["STATUS"].startswith("Serving clients")
        cluster.wait_until_settled()
    assert second.log().count("cannot notify the service manager") == 1


def test_without_automatic_topics_produce_names_the_command_that_makes_one(make_cluster):
    result = make_cluster(1, auto_create_topics=False).ramjet("produce", TOPIC, stdin="x\n", check=False)
    assert result.returncode == 1 and f"ramjet topic create {TOPIC}" in result.stderr


def test_listening_on_every_address_needs_one_to_advertise(tmp_path):
    result = run(RAMJETD, "--check", "--listen", "0.0.0.0", cwd=tmp_path)
    assert result.returncode == 2 and "set advertise" in result.stderr


def test_each_command_names_the_advertised_address_that_it_cannot_reach(make_cluster):
    cluster = make_cluster(1, start=False)
    (node,) = cluster.nodes
    node.settings["advertise"] = wrong = f"{cluster.network}.99"
    cluster.start()
    cluster.create_topic(TOPIC)
    commands = [["produce", TOPIC], ["consume", TOPIC], ["topic", "describe", TOPIC], ["group", "list"]]
    with ThreadPoolExecutor(len(commands)) as pool:  # Each retries for a while.
        results = pool.map(lambda words: cluster.ramjet(*words, stdin="x\n", check=False), commands)
    for result in results:
        assert result.returncode == 1 and f"{wrong}:10911" in result.stderr and "advertise" in result.stderr, result


def test_a_node_returns_under_another_address_and_routes_follow(trio):
    trio.create_topic(TOPIC)
    Broker(trio.nodes[0]).store(TOPIC, BODIES)
    moved = trio.nodes[0]
    old_host = moved.host
    moved.stop()
    moved.settings["listen"] = moved.host = f"{trio.network}.77"  # `members` still has the old one, on every node.
    trio.start()
    for node in trio.nodes:
        brokers = NameService(node).addresses(TOPIC)
        assert brokers["shard-0"]["0"] == f"{moved.host}:10911"
        assert not any(address.startswith(f"{old_host}:") for ids in brokers.values() for address in ids.values())

    trio.stop()  # The others find it there again, also with no controller to ask.
    for node in trio.nodes[:2]:
        node.start()
    trio.wait_until_healthy()
    assert Broker(moved).store(TOPIC, [b"new"]) == [len(BODIES)]
    assert bodies_of(Broker(trio.nodes[1]).read_all(TOPIC)) == [*BODIES, b"new"]


def test_every_node_returns_under_another_address_with_members_to_match(trio):
    trio.create_topic(TOPIC)
    Broker(trio.nodes[0]).store(TOPIC, BODIES)
    trio.stop()
    for node in trio.nodes:
        node.settings["listen"] = node.host = node.host + "0"
    for node in trio.nodes:
        node.settings["members"] = ",".join(f"{member.name}@{member.host}" for member in trio.nodes)
    trio.start()
    assert NameService(trio.nodes[2]).addresses(TOPIC)["shard-0"]["0"] == f"{trio.nodes[0].host}:10911"
    assert bodies_of(Broker(trio.nodes[0]).read_all(TOPIC)) == BODIES


def test_a_new_cluster_does_not_wait_for_a_timer(make_cluster):
    cluster = make_cluster(3, failure_timeout="10m")  # Even raft's heartbeats are then rarer than the harness waits.
    assert cluster.controller() is cluster.nodes[0]
    Broker(cluster.nodes[0]).send(TOPIC, b"first").ok()
