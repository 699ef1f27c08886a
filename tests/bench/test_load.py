"""The load generator, against small servers on loopback that can stall or answer wrongly."""

import itertools
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from bench import load
from bench.generator import Connection, requests
from bench.synthetic.fleet import Fleet
from extender.sandbox.processes import free_port


def first_wins(ask):
    return 200, [{"Host": name, "Score": 10 * (place == 0)} for place, name in enumerate(ask["NodeNames"])]


@pytest.fixture
def serve():
    """`serve(answer)` returns a URL, and the list of the requests that come to it."""
    servers = []

    def start(answer=first_wins, tls=None):
        asks = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                asks.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                status, reply = answer(asks[-1])
                body = json.dumps(reply).encode()
                self.send_response_only(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        server = HTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", asks

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_sends_new_pods_of_many_owners_with_lists_that_change(serve, tmp_path):
    url, asks = serve()
    nodes = tmp_path / "nodes.txt"
    nodes.write_text("".join(f"node/n{number}\n" for number in range(102)))
    assert load.main(["--url", url, f"--nodes={nodes}", "--rate=400", "--seconds=0.1", f"--out={tmp_path}"]) == 0

    assert len({ask["Pod"]["metadata"]["uid"] for ask in asks}) == 40
    assert len({ask["Pod"]["metadata"]["ownerReferences"][0]["uid"] for ask in asks}) == 40
    assert all(len(json.dumps(ask["Pod"])) > 2000 for ask in asks)
    assert len({frozenset(ask["NodeNames"]) for ask in asks}) > 30
    assert {name for ask in asks for name in ask["NodeNames"]} == {f"n{number}" for number in range(102)}
    tables = json.loads((tmp_path / "load.json").read_text())["tables"]
    assert tables["Latency"][0]["calls"] == 40
    assert tables["Replies"][0]["share with one winner"] == 1


def test_the_open_loop_charges_a_stall_to_every_call_that_it_held_up(serve):
    def stalls_once(ask):
        if len(asks) == 1:
            time.sleep(0.3)
        return first_wins(ask)

    url, asks = serve(stalls_once)
    bodies = requests(itertools.repeat(Fleet(1, 0).new_workload(), 20), ["a", "b"], 2)
    with Connection(url) as connection:
        timings = connection.run(bodies, rate=200)
    assert timings.ms(0) >= 200  # The last call was due 95 ms into the stall.


def test_closed_loop_over_mutual_tls(serve, tmp_path):
    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    client = authority.issue_cert("scheduler")
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    client.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
    client.private_key_pem.write_to_path(tmp_path / "tls.key")
    url, asks = serve(tls=tls)
    assert load.main(["--url", url, f"--tls-dir={tmp_path}", "--seconds=0.05", f"--out={tmp_path}"]) == 0
    assert len(asks[0]["NodeNames"]) == 1000


def test_says_when_the_policy_was_not_measured(serve, tmp_path, capsys):
    url, _ = serve(lambda ask: (200, [{"Host": name, "Score": 0} for name in ask["NodeNames"]]))
    assert load.main(["--url", url, "--seconds=0.01", f"--out={tmp_path}"]) == 0
    assert "No reply named a winner" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answer", "options", "message"),
    [
        (lambda ask: (503, "down"), [], "503"),
        (lambda ask: (200, first_wins(ask)[1][1:]), [], "does not fit the nodes"),
        (lambda ask: (200, {"NodeNames": ["stranger"]}), ["--verb=filter"], "does not fit the nodes"),
        (first_wins, ["--nodes={folder}/absent"], "cannot read the node names"),
        (first_wins, ["--tls-dir={folder}"], "cannot load ca.crt"),
        (first_wins, ["--url=127.0.0.1"], "not an http or https URL"),
        (first_wins, ["--url=http://127.0.0.1:{unused}"], "cannot connect"),
    ],
)
def test_names_what_went_wrong(serve, tmp_path, capsys, answer, options, message):
    url, _ = serve(answer)
    options = [option.format(folder=tmp_path, unused=free_port()) for option in options]
    assert load.main(["--url", url, "--seconds=0.01", f"--out={tmp_path}", *options]) == 1
    assert message in capsys.readouterr().err
