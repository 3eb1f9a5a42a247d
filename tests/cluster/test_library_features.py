"""What libramjet offers beyond plain sends and pulls, against real nodes."""

import contextlib
import json
import time
import zlib

import pytest
from clients import Broker
from harness import wait_until
from library_shell import Code, Shell, delivery_of

LOCK, UNLOCK = 41, 42


@pytest.fixture
def cluster(shared_trio):
    return shared_trio


@pytest.fixture
def shell(cluster, topic):
    """shell(OPTION=VALUE, ...) starts a program on a topic with one queue. Unless killed, it must end cleanly."""
    cluster.create_topic(topic, 1)
    with contextlib.ExitStack() as stack:
        shells = []

        def start(**options):
            shells.append(stack.enter_context(Shell(cluster.servers, topic, **options)))
            return shells[-1]

        yield start
        for each in shells:
            assert each.process.returncode is not None or each.end_input() == 0, each.errors()


def now_ms():
    return time.time_ns() // 1_000_000


def send_all(program, bodies):
    for body in bodies:
        program.do("send", body)


def bodies_in(cluster, topic):
    return cluster.ramjet("consume", topic).stdout.split()


@pytest.mark.parametrize(("kind", "flags"), [("zlib", 0x301), ("lz4", 0x101), ("zstd", 0x201)])
def test_large_bodies_are_compressed_and_come_back_whole(cluster, topic, shell, kind, flags):
    program, large = shell(compression=kind), "abcdefg" * 20_000
    send_all(program, ["a" * 4095, large])
    assert bodies_in(cluster, topic) == ["a" * 4095, large]
    (shard,) = (queue["shard"] for queue in cluster.ramjet_json("topic", "describe", topic)["queues"])
    small_record, large_record = Broker(cluster.nodes[0], shard).read(topic, 0, 2)
    assert (small_record.sys_flag, large_record.sys_flag) == (0, flags)
    assert len(large_record.body) < 4096
    assert kind != "zlib" or zlib.decompress(large_record.body).decode() == large


def test_seeking_drops_what_was_fetched_and_is_committed(shell, group):
    program = shell(group=group)
    send_all(program, "abcde")
    program.do("open")
    first = program.receive()
    program.do("seek_queue", first.shard, 0, 3)
    program.do("finish")
    program.do("close")
    program.do("open")
    assert program.take() == ["d"]
    program.do("seek", "earliest")
    assert program.take(2) == ["a", "b"]
    program.do("seek", "latest")
    program.do("send", "f")
    assert program.take() == ["f"]
    program.do("seek", "-1h")
    assert program.take() == ["a"]
    program.do("seek_queue", first.shard, 0, 1000)
    program.do("close")
    program.do("send", "g")
    program.do("open")
    assert program.take() == ["g"]
    assert "queue 7" in program.refused(Code.NOT_FOUND, "seek_queue", first.shard, 7, 0)
    assert "'soon'" in program.refused(Code.INVALID, "seek", "soon")


def test_a_reset_reaches_a_running_member_and_is_not_committed_over(cluster, topic, shell, group):
    program = shell(group=group)
    send_all(program, "abc")
    program.do("open")
    assert [*program.take(2), program.receive().body] == ["a", "b", "c"]
    cluster.ramjet("group", "reset", group, "--topic", topic, "--to", "earliest")
    wait_until(lambda: program.receive().body == "a", "the reset")
    assert program.take(1) == ["a"]
    program.do("close")
    assert cluster.ramjet("consume", topic, "--group", group).stdout.split() == ["b", "c"]


def test_a_bad_filter_is_refused_at_the_start_with_its_position(cluster, shell, group):
    assert "11" in shell(group=group, sql="price > 1 ! 2").refused(Code.INVALID, "open")
    assert "not both" in shell(sql="a > 1", tags="paid").refused(Code.INVALID, "open")
    assert cluster.ramjet("group", "describe", group, check=False).returncode == 1


def test_an_orderly_member_keeps_its_queue_until_it_has_let_go_of_its_messages(shell, group):
    first, second = (shell(group=group, orderly="true", client_id=name) for name in "21")
    send_all(first, "abc")
    first.do("open")
    assert [*first.take(), first.receive().body] == ["a", "b"]
    second.do("open")
    assert not second.poll(1500)
    first.do("finish")
    assert not first.poll()
    assert second.take() == ["c"]
    second.do("close")
    first.do("send", "d")
    assert first.take() == ["d"]
    assert "needs a group" in shell(orderly="true").refused(Code.INVALID, "open")


def test_an_orderly_member_that_has_lost_its_lock_hands_out_and_commits_nothing(cluster, topic, shell, group):
    program = shell(group=group, orderly="true", client_id="loser")
    send_all(program, "abc")
    program.do("open")
    shard = program.receive().shard
    broker = Broker(cluster.nodes[0], int(shard.removeprefix("shard-")))

    def ask(code, client_id):
        queues = [{"topic": topic, "brokerName": shard, "queueId": 0}]
        body = json.dumps({"consumerGroup": group, "clientId": client_id, "mqSet": queues})
        return broker.ask(code, body=body.encode()).ok().body

    wait_until(lambda: (ask(UNLOCK, "loser"), json.loads(ask(LOCK, "winner")))[1]["lockOKMQSet"], "the lock")
    wait_until(lambda: not program.poll(), "its renewal to be refused")
    broker.commit(group, topic, 2)
    program.do("commit")
    ask(UNLOCK, "winner")
    assert program.take() == ["c"]


def test_a_message_is_retried_until_the_limit_and_then_is_a_dead_letter(cluster, topic, shell, group):
    program = shell(group=group, max_retries=1)
    (sent_id, _) = program.do("send", "stubborn")
    program.do("open")
    for retries in 0, 1:
        got = program.receive()
        assert (got.body, got.id, got.topic, got.retries) == ("stubborn", sent_id, topic, retries)
        program.do("retry", 1)
        program.do("finish")
    program.do("send", "hopeless")
    program.receive()
    program.do("retry", -1)
    wait_until(lambda: bodies_in(cluster, f"%DLQ%{group}") == ["stubborn", "hopeless"], "the dead letters")


def test_only_a_member_can_retry(shell):
    reader = shell()
    reader.do("send", "a")
    reader.do("open")
    reader.receive()
    assert "group" in reader.refused(Code.INVALID, "retry", 0)


def test_a_namespace_holds_topics_groups_and_retries(cluster, topic, shell, group):
    cluster.create_topic(f"shop%{topic}", 1)
    program = shell(namespace="shop", group=group)
    program.do("send", "a")
    assert (bodies_in(cluster, topic), bodies_in(cluster, f"shop%{topic}")) == ([], ["a"])
    program.do("open")
    for level in 1, -1:
        assert program.receive().topic == topic
        program.do("retry", level)
        program.do("finish")
    wait_until(lambda: bodies_in(cluster, f"%DLQ%shop%{group}") == ["a"], "the dead letter")


def test_delays_hold_messages_back_and_a_recalled_one_never_comes(shell):
    program = shell()
    program.do("open")
    program.do("send", "recalled", "delay", 3000)
    program.do("recall")
    start_ms = now_ms()
    due_ms = {"level": start_ms + 1000, "delay": start_ms + 2000, "at": start_ms + 4000}
    for kind, value in ("level", 1), ("delay", 2000), ("at", due_ms["at"]):
        program.do("send", kind, kind, value)
    for _ in range(3):
        got = program.receive()
        assert got.stored_ms >= due_ms.pop(got.body)
        program.do("finish")
    program.refused(Code.NOT_FOUND, "recall")
    program.do("send", "plain")
    assert "delay_ms" in program.refused(Code.INVALID, "recall")


def test_a_prepared_message_is_delivered_only_if_it_is_committed(cluster, topic, shell, group):
    program = shell()
    assert "ramjet_producer_join" in program.refused(Code.INVALID, "prepare", "a")
    program.do("join", group)
    assert group in program.refused(Code.EXISTS, "join", "another")
    assert "delayed" in program.refused(Code.INVALID, "prepare", "a", "level", 1)
    for outcome in "rollback", "commit":
        program.do("prepare", outcome)
        assert bodies_in(cluster, topic) == []
        program.do("resolve", outcome)
    wait_until(lambda: bodies_in(cluster, topic) == ["commit"], "the committed message")


def test_another_producer_of_the_group_answers_the_checks_of_one_that_died(cluster, topic, shell, group):
    doomed, heir = shell(compression="zstd"), shell()
    doomed.do("join", group)
    for body in "rollback", "undecided", "c" * 5000:
        doomed.do("prepare", body)
    doomed.process.kill()
    doomed.wait()
    heir.do("join", group)
    wait_until(lambda: int(heir.do("checks")[0]) >= 3, "the checks")
    wait_until(lambda: bodies_in(cluster, topic) == ["c" * 5000], "the committed message")


def test_a_request_gets_its_own_reply(shell, group):
    asker, server = shell(), shell(group=group)
    server.do("open")
    assert "no reply" in asker.refused(Code.TIMEOUT, "request", "early", 1)
    asker.post("request", "ping", 30_000)
    for request, reply in ("early", "late"), ("ping", "pong"):
        assert server.receive().body == request
        server.do("reply", reply)
        server.do("finish")
    assert delivery_of(asker.answer()[1:]).body == "pong"
    asker.do("send", "plain")
    server.receive()
    assert "no request" in server.refused(Code.INVALID, "reply", "pong")


def test_a_receipt_has_both_ids_of_its_message(cluster, topic, shell):
    ids = shell().do("send", "needle")
    for either in ids:
        found = wait_until(lambda e=either: cluster.ramjet("message", "show", e, "--json", check=False).stdout, "it")
        (message,) = json.loads(found)["messages"]
        assert [message[name] for name in ("id", "offset_id", "topic", "body")] == [*ids, topic, "needle"]


def test_a_running_producer_fails_no_send_when_queues_are_closed(cluster, topic):
    cluster.create_topic(topic, 6)
    with Shell(cluster.servers, topic, route_refresh="1h") as program:
        send_all(program, "abcdef")
        cluster.ramjet("topic", "update", topic, "--write-queues", 1)
        cluster.ramjet("topic", "update", topic, "--shard", 2, "--perm", "r")
        send_all(program, "ghijkl")
        counts = [queue["messages"] for queue in cluster.ramjet_json("topic", "describe", topic)["queues"]]
        assert (counts[0] + counts[2], counts[1], counts[3:]) == (8, 1, [1, 1, 1])
        assert sorted(bodies_in(cluster, topic)) == list("abcdefghijkl")
        cluster.ramjet("topic", "update", topic, "--perm", "r")
        assert "no queue that takes sends" in program.refused(Code.FORBIDDEN, "send", "m")


def test_a_member_commits_in_a_queue_that_is_closed_and_goes_on_when_it_opens(cluster, topic, shell, group):
    program = shell(group=group, commit_interval="1h")
    program.do("send", "a")
    program.do("open")
    assert program.take() == ["a"]
    cluster.ramjet("topic", "update", topic, "--perm", "w")
    program.do("send", "b")
    wait_until(lambda: program.attempt("receive", 1000)[:2] == ["error", str(Code.FORBIDDEN.value)], "the refusal")
    wait_until(lambda: cluster.ramjet_json("group", "describe", group)["lag"] == 1, "the commit")
    cluster.ramjet("topic", "update", topic, "--perm", "rw")
    wait_until(lambda: program.attempt("receive", 1000)[:2] == ["ok", "b"], "the next message")


def test_each_feature_goes_on_when_the_leader_dies_in_the_middle(trio, topic, group):
    trio.create_topic(topic, 1)
    with contextlib.ExitStack() as stack:
        member = stack.enter_context(Shell(trio.servers, topic, group=group, orderly="true"))
        bank, timer, asker = (stack.enter_context(Shell(trio.servers, topic)) for _ in range(3))
        send_all(member, ["done", "failing"])
        member.do("open")
        member.take()
        shard = member.receive().shard
        bank.do("join", group)
        bank.do("prepare", "payment")
        timer.do("send", "recalled", "delay", 600_000)
        asker.refused(Code.TIMEOUT, "request", "early", 1)

        trio.leader(int(shard.removeprefix("shard-"))).kill()
        for program, *call in (member, "retry", 1), (bank, "resolve", "commit"), (timer, "recall"):
            program.post(*call)
        asker.post("request", "ping", 30_000)
        assert [program.answer() for program in (member, bank, timer)] == [["ok"]] * 3
        member.do("finish")
        bodies = set()
        while not bodies >= {"failing", "payment", "ping"}:
            bodies.add(body := member.receive().body)
            if body == "ping":
                member.do("reply", "pong")
            member.do("finish")
        assert bodies == {"failing", "payment", "ping", "early"}
        assert asker.answer()[:2] == ["ok", "pong"]
        assert [program.end_input() for program in (member, bank, timer, asker)] == [0] * 4


def test_a_producer_of_transactions_outlives_the_only_node_that_it_was_given(make_cluster, topic, group):
    cluster = make_cluster(1, relay_time="1s")
    (first,) = cluster.nodes
    cluster.create_topic(topic, 1)
    with Shell(cluster.servers, topic, route_refresh="100ms") as program:  # Well within relay_time.
        program.do("join", group)
        (_, offset_id) = program.do("prepare", "undecided")
        cluster.join(1)
        cluster.ramjet("node", "remove", first.name)
        cluster.retire(first)
        program.do("resolve", "commit")
        program.do("send", "later")
        assert program.end_input() == 0
    assert bodies_in(cluster, topic) == ["undecided", "later"]
    assert cluster.ramjet_json("message", "show", offset_id)["messages"][0]["body"] == "undecided"
