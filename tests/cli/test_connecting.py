"""Every command finds the cluster in the same way, and names the cause when it cannot."""

import socket

import pytest
import yaml

from tests.server.process import TOKEN, kubeconfig


@pytest.fixture
def server():
    """An address of ours at which nothing listens."""
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{down.getsockname()[1]}"


def dump(server, user=None, **changes):
    return yaml.safe_dump(kubeconfig(server, user) | changes)


WRONG = {
    "is not valid YAML (line": lambda server: f'users:\n- user:\n    token: "{TOKEN}\n',
    "in the usual form": lambda server: f"{TOKEN}\n",
    "has no current-context": lambda server: dump(server, **{"current-context": ""}),
    "elsewhere": lambda server: dump(server, **{"current-context": "elsewhere"}),
    "gives no http or https server": lambda server: dump(server.removeprefix("https://")),
    "cannot use the kubeconfig": lambda server: dump(server, users=[{"user": {"token": TOKEN}}]),
    "missing.crt": lambda server: dump(server, {"token": TOKEN, "client-certificate": "missing.crt"}),
    "cannot reach the API server at https://127.0.0.1": dump,
    "cannot reach the API server at https://127.0.0.1:": lambda server: dump(server.replace("//", f"//me:{TOKEN}@")),
    "control character": lambda server: dump(server, {"token": f"{TOKEN}\n{TOKEN}"}),
    "impersonation (as)": lambda server: dump(server, {"token": TOKEN, "as": "viewer"}),
    "impersonation (as-groups)": lambda server: dump(server, {"token": TOKEN, "as-groups": ["viewers"]}),
    "impersonation (as-uid)": lambda server: dump(server, {"token": TOKEN, "as-uid": "7"}),
    "impersonation (as-user-extra)": lambda server: dump(server, {"token": TOKEN, "as-user-extra": {"a": ["b"]}}),
    "the auth-provider azure": lambda server: dump(server, {"auth-provider": {"name": "azure"}}),
    "proxy-url names a SOCKS proxy": lambda server: dump(
        server, clusters=[{"name": "c", "cluster": {"server": server, "proxy-url": server.replace("https", "socks5")}}]
    ),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_kubeconfig_gets_its_cause_and_never_its_token(evenkeel, server, tmp_path, monkeypatch, caplog, cause):
    (tmp_path / "config").write_text(WRONG[cause](server))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    status, out, err = evenkeel("plan")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err and TOKEN not in err + caplog.text


def test_with_no_cluster_it_says_where_it_looked(evenkeel):
    status, _, err = evenkeel("plan")
    assert status == 1 and "no cluster found: KUBECONFIG is not set, ~/.kube/config does not exist" in err
