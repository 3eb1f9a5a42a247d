"""Pulls: their limits, their filters and long polling."""

import time

import pytest
from clients import Broker, bodies_of, numbered, records_of
from harness import MIB
from remoting import MAX_FRAME_BYTES, ONE_WAY, Encoding, Reply, Request


@pytest.fixture
def broker(shared_single, topic):
    shared_single.create_topic(topic)
    return Broker(shared_single.nodes[0])


def positions(reply):
    assert reply.number("suggestWhichBrokerId") == 0
    return reply.code, reply.number("nextBeginOffset"), reply.number("minOffset"), reply.number("maxOffset")


def store_tagged(broker, topic, *tags):
    for tag in tags:
        broker.send(topic, str(tag).encode(), tag=tag).ok()


@pytest.mark.parametrize("encoding", Encoding)
@pytest.mark.parametrize("code", [Request.PULL, Request.LITE_PULL])
def test_each_outcome_says_where_to_go_on(broker, topic, code, encoding):
    broker.encoding = encoding
    assert positions(broker.pull(topic, code=code)) == (Reply.NO_NEW_MESSAGE, 0, 0, 0)
    broker.store(topic, numbered(40))
    found = broker.pull(topic, 2, code=code)
    assert (positions(found), found.encoding) == ((Reply.SUCCESS, 34, 0, 40), encoding)
    assert bodies_of(records_of(found)) == numbered(40)[2:34]
    assert positions(broker.pull(topic, 40, code=code)) == (Reply.NO_NEW_MESSAGE, 40, 0, 40)
    assert positions(broker.pull(topic, 41, code=code)) == (Reply.OFFSET_MOVED, 40, 0, 40)
    assert positions(broker.pull(topic, 0, code=code, tags="other")) == (Reply.NO_MATCH, 40, 0, 40)


def test_a_reply_is_bounded_but_has_the_first_message(broker, topic):
    broker.store(topic, numbered(1100))
    assert len(records_of(broker.pull(topic, maxMsgNums=1))) == 1
    assert len(records_of(broker.pull(topic, maxMsgNums=2**31 - 1))) == 1024
    assert len(records_of(broker.pull(topic, maxMsgBytes=1))) == 1
    size = len(broker.pull(topic, maxMsgNums=3).body)
    assert len(records_of(broker.pull(topic, maxMsgBytes=size))) == 3
    assert len(records_of(broker.pull(topic, maxMsgBytes=size - 1))) == 2
    broker.store(topic, numbered(5, 4 * MIB), 1)
    assert 4 * MIB < len(broker.pull(topic, 0, 1, maxMsgBytes=2**31 - 1).body) < MAX_FRAME_BYTES


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("*", ["a", "b", "None", "order-created", "é\U0001f600", "a"]),
        ("", ["a", "b", "None", "order-created", "é\U0001f600", "a"]),
        ("a", ["a", "a"]),
        (" b ||  || order-created ", ["b", "order-created"]),
        ("é\U0001f600", ["é\U0001f600"]),
    ],
)
def test_a_tag_filter_passes_only_its_tags(broker, topic, expression, expected):
    store_tagged(broker, topic, "a", "b", None, "order-created", "é\U0001f600", "a")
    reply = broker.pull(topic, tags=expression)
    assert [body.decode() for body in bodies_of(records_of(reply))] == expected
    assert reply.number("nextBeginOffset") == 6


def test_a_match_behind_many_others_is_reached_in_steps(broker, topic):
    broker.store(topic, numbered(5000), tag="common")
    store_tagged(broker, topic, "rare")
    offset = 0
    while (reply := broker.pull(topic, offset, tags="rare", hold_ms=20_000)).code == Reply.NO_MATCH:
        assert offset < reply.number("nextBeginOffset") <= 5000
        offset = reply.number("nextBeginOffset")
    assert bodies_of(records_of(reply)) == [b"rare"]


def test_a_push_consumers_filter_comes_from_its_heartbeat(broker, topic, group):
    def pulled(**fields):
        return bodies_of(records_of(broker.pull(topic, tags=None, consumerGroup=group, **fields)))

    store_tagged(broker, topic, "a", "b")
    assert pulled() == [b"a", b"b"]
    broker.heartbeat("reader", group, {topic: "a"}, version=10)
    assert pulled(subVersion=10) == pulled(subVersion=0) == [b"a"]
    assert pulled(subVersion=11) == [b"a", b"b"]
    broker.heartbeat("reader", group, {topic: "b"}, version=11)
    assert pulled(subVersion=11) == [b"b"]


def test_a_held_pull_holds_back_nothing_and_is_woken_by_its_own_queue(broker, topic):
    here, elsewhere = broker.hold_pull(topic), broker.hold_pull(topic, 0, 1)
    broker.store(topic, [b"news"])
    reply = broker.reply_to(here)
    assert (positions(reply), bodies_of(records_of(reply))) == ((Reply.SUCCESS, 1, 0, 1), [b"news"])
    broker.round_trip()
    assert elsewhere not in broker.replies


def test_a_held_pull_sleeps_through_messages_that_do_not_match(broker, topic):
    pull = broker.hold_pull(topic, tags="wanted")
    store_tagged(broker, topic, "other", "other", "wanted")
    reply = broker.reply_to(pull)
    assert (positions(reply), bodies_of(records_of(reply))) == ((Reply.SUCCESS, 3, 0, 3), [b"wanted"])


def test_a_held_pull_ends_at_its_own_time(broker, topic):
    patient = broker.hold_pull(topic)
    started = time.monotonic()
    assert positions(broker.pull(topic, hold_ms=300)) == (Reply.NO_NEW_MESSAGE, 0, 0, 0)
    assert time.monotonic() - started > 0.25
    assert patient not in broker.replies


def test_one_message_wakes_every_reader_that_is_still_there(shared_single, broker, topic):
    readers = [Broker(shared_single.nodes[0]) for _ in range(20)]
    pulls = {reader: reader.hold_pull(topic) for reader in readers}
    for reader in readers[::2]:
        reader.close()
    broker.store(topic, [b"news"])
    assert [bodies_of(records_of(r.reply_to(pulls[r]))) for r in readers[1::2]] == [[b"news"]] * 10


def test_a_reader_that_does_not_read_holds_up_only_itself(shared_single, broker, topic):
    broker.store(topic, [b"x" * 500_000])
    stuck = Broker(shared_single.nodes[0])
    pulls = stuck.post(*(stuck.pull_command(topic) for _ in range(200)))
    assert broker.store(topic, [b"meanwhile"], 1) == [0]
    expected = broker.pull(topic).ok().body
    assert all(stuck.reply_to(pull).body == expected for pull in pulls)


def test_a_send_is_not_left_waiting_behind_another_connections_pulls(make_cluster, topic):
    """No flush is awaited, so the send is in its queue after one turn of the node's loop."""
    cluster = make_cluster(1, flush="async")
    cluster.create_topic(topic)
    node = cluster.nodes[0]
    reader, sender = Broker(node), Broker(node)
    sender.store(topic, [b"x" * 300_000])
    reader.round_trip()
    node.freeze()
    pulls = reader.post(*(reader.pull_command(topic) for _ in range(20)))
    sender.post(sender.send_command(topic, b"meanwhile"))
    node.thaw()
    ends_seen = [reader.reply_to(pull).ok().number("maxOffset") for pull in pulls]
    assert (ends_seen[0], ends_seen[-1]) == (1, 2)


@pytest.mark.parametrize("pull_count", [1, 6])
def test_a_one_way_send_behind_large_pulls_outlives_its_connection(single, topic, pull_count):
    single.create_topic(topic)
    node = single.nodes[0]
    leaver, stayer = Broker(node), Broker(node)
    stayer.store(topic, [b"x" * 300_000])
    leaver.round_trip()
    news, last_words = stayer.hold_pull(topic, 1), leaver.send_command(topic, b"last words")
    last_words.flag = ONE_WAY
    node.freeze()
    leaver.post(*(leaver.pull_command(topic) for _ in range(pull_count)), last_words)
    leaver.close()
    node.thaw()
    assert bodies_of(records_of(stayer.reply_to(news))) == [b"last words"]
