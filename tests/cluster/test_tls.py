"""TLS for clients and between nodes."""

import re
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from certificates import Authority, openssl, secure, with_tls
from clients import Broker, NameService, bodies_of, numbered
from conftest import running_cluster
from harness import DEADLINE_S, MIB, PEER_PORT, RAMJET, RAMJETD, ROOT, accepts_connections, run, wait_until
from library_shell import Shell
from remoting import Reply
from store_files import flip_bit, wait_for_identical_logs

pytestmark = pytest.mark.xdist_group("tls")


@pytest.fixture(scope="module")
def secured():
    """Three nodes that enforce TLS on all ports. The cluster has an `authority`."""
    with running_cluster(3, start=False) as cluster:
        cluster.authority = secure(cluster)
        cluster.start()
        yield cluster


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"), "stranger")


def tls_broker(cluster, node, shard=0):
    return with_tls(Broker(node, shard), cluster.authority.client_context())


def wait_for_line(node, text, times=1):
    wait_until(lambda: node.log().count(text) >= times, f"{node} to log '{text}'")


def test_sends_are_relayed_streamed_and_repaired_with_tls_on_every_port(secured, topic):
    secured.create_topic(topic)
    bodies = [*numbered(200, 100), bytes(range(256)) * (MIB // 256)]
    assert tls_broker(secured, secured.nodes[1]).store(topic, bodies) == list(range(201))
    for node in secured.nodes:
        stored = tls_broker(secured, node).read(topic, 0, 201)
        assert bodies_of(stored) == bodies
    flip_bit(node.shard_dir(), stored[7].log_offset + 100)
    assert tls_broker(secured, node).read(topic, 0, 201) == stored
    assert wait_for_identical_logs(secured, 0).messages(topic) == stored


def test_the_command_and_the_library_send_and_receive(secured, topic):
    lines = [f"line {n}" for n in range(100)]
    secured.create_topic(topic)
    secured.ramjet("produce", topic, stdin="\n".join(lines))
    variable = {"RAMJET_TLS_CA_FILE": str(secured.authority.file)}
    consumed = run(RAMJET, "--server", secured.servers, "consume", topic, "--count", 100, env=variable)
    assert sorted(consumed.stdout.splitlines()) == sorted(lines)
    assert secured.ramjet_json("bench", "produce", topic, "--count", 500)["messages"] == 500
    assert secured.ramjet_json("bench", "consume", topic, "--count", 600)["messages"] == 600
    with Shell(secured.servers, topic, tls_ca_file=secured.authority.file) as shell:
        shell.do("send", "from-the-library")


@pytest.mark.parametrize("has_tls", [False, True])
def test_a_backlog_of_many_large_replies_is_consumed_whole(secured, shared_trio, topic, has_tls):
    """The library keeps such a reply where it was read, or a copy if it was decrypted."""
    cluster, lines = secured if has_tls else shared_trio, [f"{n:06}" * 170 for n in range(12_000)]
    cluster.create_topic(topic, 1)
    cluster.ramjet("produce", topic, stdin="\n".join(lines))
    assert cluster.ramjet("consume", topic).stdout.splitlines() == lines


def test_plain_text_is_refused_with_the_reason_and_not_stored(secured, topic):
    node = secured.nodes[0]
    broker, names = Broker(node), NameService(node)
    for connection, reply in (broker, broker.send(secured.create_topic(topic), b"x")), (names, names.route(topic)):
        assert reply.code == Reply.NO_PERMISSION and "only TLS" in reply.remark
        connection.wait_until_closed()
    assert tls_broker(secured, node).max_offset(topic) == 0
    result = run(RAMJET, "--server", node.server, "topic", "list")
    assert result.returncode == 1 and "--tls-ca-file" in result.stderr


def test_tls_1_2_is_taken_but_no_cipher_without_forward_secrecy_or_authentication(secured):
    context = secured.authority.client_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    names = with_tls(NameService(secured.nodes[0]), context)
    assert names.socket.version() == "TLSv1.2" and names.route("TBW102").ok()
    context.set_ciphers("ECDHE-ECDSA-AES128-SHA256:AES128-GCM-SHA256")
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        with_tls(NameService(secured.nodes[0]), context)


def test_the_peer_port_takes_only_certificates_of_its_authority(secured, stranger, tmp_path):
    node = secured.nodes[0]
    foreign = stranger.issue(tmp_path / "foreign", node.host)
    for files, alert, line in [
        (None, "CERTIFICATE_REQUIRED", "did not return a certificate"),
        (foreign, "UNKNOWN_CA", "its TLS certificate is refused"),
    ]:
        context = secured.authority.client_context()
        if files:
            context.load_cert_chain(files["tls_cert_file"], files["tls_key_file"])
        plain = socket.create_connection((node.host, PEER_PORT), DEADLINE_S)
        with context.wrap_socket(plain, server_hostname=node.host) as peer, pytest.raises(ssl.SSLError, match=alert):
            peer.recv(1)
        wait_for_line(node, line)


def test_sighup_loads_a_new_certificate_and_keeps_the_old_one_if_that_is_bad(secured, stranger, topic):
    node = secured.nodes[2]
    early = tls_broker(secured, node, 2)

    def serial_number():
        broker = tls_broker(secured, node)
        return broker.socket.getpeercert()["serialNumber"]

    first, stem = serial_number(), node.directory / node.name
    spoilers = {
        "expired at": lambda: secured.authority.issue(stem, node.host, days=0),
        "other nodes would refuse": lambda: stranger.issue(stem, node.host),
        "is not that of": lambda: stem.with_suffix(".key").write_text(stranger.key.read_text()),
        "no certificate": lambda: stem.with_suffix(".pem").write_text(""),
    }
    for reason, spoil in spoilers.items():
        spoil()
        node.send_signal(signal.SIGHUP)
        wait_for_line(node, reason)
        assert re.search(f"ERROR the old certificate stays in use: .*{reason}", node.log())
        assert serial_number() == first
    secured.authority.equip(node)
    node.send_signal(signal.SIGHUP)
    wait_for_line(node, "reloaded the certificate")
    assert serial_number() != first
    assert early.store(secured.create_topic(topic), [b"goes on"]) == [0]


def test_a_node_joins_only_with_tls_and_raft_elects_through_it(secured, topic):
    newcomer = secured.add_node(cluster_secret_file=secured.nodes[0].settings["cluster_secret_file"])
    newcomer.start()
    wait_for_line(newcomer, "it takes only TLS from nodes")
    wait_for_line(secured.nodes[0], f"refused node4 at {newcomer.host}: it does not use TLS")
    secured.authority.equip(newcomer)
    newcomer.restart()
    secured.wait_for_status(lambda status: sum(node["up"] for node in status["nodes"]) == 4, "node4 to join")

    controller = secured.node(secured.wait_until_healthy()["controller"])
    controller.kill()
    secured.wait_until_healthy()
    secured.create_topic(topic)
    controller.start()
    secured.wait_until_healthy()
    assert topic in with_tls(NameService(controller), secured.authority.client_context()).topics()


def test_neighbouring_peer_modes_work_together_and_a_dialler_checks_the_name(make_cluster):
    cluster = make_cluster(2, start=False, client_tls="permissive")
    authority = secure(cluster)
    first, second = cluster.nodes
    first.settings["peer_tls"], second.settings["peer_tls"] = "passive", "permissive"
    cluster.start()
    assert Broker(second).store(cluster.create_topic("mixed"), [b"plain text"]) == [0]

    # A node checks its own certificate, so only something else at its address can show a wrong one.
    first.kill()
    files = authority.issue(first.directory / "other", second.host)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(files["tls_cert_file"], files["tls_key_file"])
    with socket.create_server((first.host, PEER_PORT)) as listener:
        listener.settimeout(DEADLINE_S)

        def is_refused():
            with listener.accept()[0] as peer, pytest.raises(OSError):
                context.wrap_socket(peer, server_side=True)
            return "its TLS certificate is refused: IP address mismatch" in second.log()

        wait_until(is_refused, "node2 to refuse the certificate")


def test_the_command_checks_the_authority_and_the_name(make_cluster, stranger, tmp_path):
    root = Authority(tmp_path, "root")
    middle = Authority(tmp_path, "middle", root)
    misnamed, plain = (make_cluster(1, start=False).nodes[0] for _ in range(2))
    misnamed.settings |= middle.issue(tmp_path / "node", "elsewhere.example")
    with misnamed.settings["tls_cert_file"].open("a") as chain:
        chain.write(middle.file.read_text())
    for node in misnamed, plain:
        node.start()
        wait_until(lambda node=node: accepts_connections(node.address), f"{node} to listen")
    refusals = [
        (misnamed, ["--tls-ca-file", root.file], "IP address mismatch; its subjectAltName must"),
        (misnamed, ["--tls-ca-file", stranger.file], "certificate is refused: unable to get local issuer"),
        (misnamed, ["--tls"], "certificate is refused: unable to get local issuer"),
        (misnamed, ["--tls-ca-file", tmp_path / "absent.pem"], "absent.pem: No such file"),
        (plain, ["--tls-no-verify"], "check that it has TLS on"),
    ]
    with ThreadPoolExecutor(len(refusals)) as pool:  # Each retries for a while.
        results = pool.map(lambda case: run(RAMJET, "--server", case[0].server, "topic", "list", *case[1]), refusals)
        for (*_, reason), result in zip(refusals, results, strict=True):
            assert result.returncode == 1 and reason in result.stderr and "check the address" not in result.stderr
    assert run(RAMJET, "--server", misnamed.server, "--tls-no-verify", "topic", "list").returncode == 0

    plain.send_signal(signal.SIGHUP)
    wait_for_line(plain, "there is no certificate or secret file to reload")


def check(**settings):
    return run(RAMJETD, "--check", *(f"--{key.replace('_', '-')}={value}" for key, value in settings.items()))


def test_bad_settings_are_named_before_the_start(stranger, tmp_path):
    good = stranger.issue(tmp_path / "good", "127.0.0.1")
    peers = {"tls_ca_file": stranger.file}
    locked = tmp_path / "locked.key"
    openssl("pkey", "-in", good["tls_key_file"], "-aes128", "-passout", "pass:unknown", "-out", locked)
    for settings, reason in [
        ({"tls_cert_file": good["tls_cert_file"]}, "set both"),
        ({"client_tls": "enforcing"}, "needs a certificate"),
        (good | {"client_tls": "passive"}, "disabled, permissive or enforcing"),
        (good | {"peer_tls": "enforcing"}, "set all three"),
        (peers, "set all three"),
        (good | {"tls_cert_file": tmp_path / "absent.pem"}, "absent.pem: No such file"),
        (good | {"tls_key_file": tmp_path}, "Is a directory"),
        (good | {"tls_key_file": locked}, "passphrase"),
        (good | {"tls_ca_file": locked}, "cannot read certificates"),
        (good | peers | {"listen": "127.0.0.2"}, "IP address mismatch"),
        (stranger.issue(tmp_path / "server", "127.0.0.1", uses="serverAuth") | peers, "purpose"),
    ]:
        result = check(**settings)
        assert result.returncode == 2 and reason in result.stderr, settings
    assert check(**good | peers).returncode == 0


def test_the_manuals_commands_make_a_certificate_that_nodes_take(tmp_path):
    [commands] = re.findall(r"```sh\n(new_key=.*?)```", (ROOT / "docs/security.md").read_text(), re.S)
    assert run("sh", "-ec", commands, cwd=tmp_path).returncode == 0
    files = {"tls_cert_file": "node1.pem", "tls_key_file": "node1.key", "tls_ca_file": "ca.pem"}
    result = check(advertise="192.0.2.1", **{key: tmp_path / name for key, name in files.items()})
    assert result.returncode == 0, result.stderr
