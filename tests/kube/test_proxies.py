"""The proxy is chosen as kubectl chooses it."""

import asyncio
import os
from base64 import b64encode

import pytest
import yaml
from aiohttp import web

from extender.errors import UserError
from extender.kube.client import connect
from extender.kube.credentials import Credentials
from tests.server.process import TOKEN, kubeconfig
from tests.support.loopback import LoopbackServer

PROXY = "http://proxy.example:3128"


class Witness(LoopbackServer):
    """Answers every request itself, and keeps its headers."""

    def __init__(self):
        super().__init__()
        self.requests = []

    async def handle(self, request):
        self.requests.append(request.headers)
        return web.json_response({})


@pytest.fixture
def configure(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def write(server, proxy_url=None, **environment):
        config = kubeconfig(server)
        if proxy_url:
            config["clusters"][0]["cluster"]["proxy-url"] = proxy_url
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        for name, value in {"KUBECONFIG": str(tmp_path / "config"), **environment}.items():
            monkeypatch.setenv(name, value)

    return write


def chosen():
    """Loading the credentials connects to nothing."""
    credentials = Credentials()
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(credentials.load())
    return credentials.configuration.proxy


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("192.0.2.1", "", False),
        ("192.0.2.1", ".svc, 192.0.2.0/24", True),
        ("192.0.2.1:6443", "192.0.2.77/24", True),
        ("192.0.2.200", "192.0.2.0/25", False),
        ("192.0.2.1", "192.0.2.1", True),
        ("192.0.2.1", "192.0.2.1:443", True),
        ("192.0.2.1:6443", "192.0.2.1:443", False),
        ("192.0.2.1", "2001:db8::/32,192.0.2.0/99,,/", False),
        ("[2001:db8::1]:6443", "192.0.2.0/24,2001:db8::/32", True),
        ("[2001:db8::1]", "2001:db8:0::1", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("api.cluster.example", "0.0.0.0/0", False),
        ("api.cluster.example", "Cluster.example", True),
        ("api.cluster.example", ".cluster.example", True),
        ("api.cluster.example", "*.cluster.example", True),
        ("api.mycluster.example", "cluster.example", False),
        ("api.cluster.example", "other,*", True),
        ("localhost:6443", "", True),
        ("127.0.0.1:6443", "", True),
    ],
)
def test_no_proxy_takes_ranges_addresses_and_names(configure, host, no_proxy, direct):
    configure(f"https://{host}", HTTPS_PROXY=PROXY, NO_PROXY=no_proxy)

    assert chosen() == (None if direct else PROXY)


@pytest.mark.parametrize(
    ("given", "proxy"),
    [
        ({"https_proxy": "proxy.example:3128"}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "http://other.example"}, PROXY),
        ({"HTTP_PROXY": PROXY}, None),
        ({"proxy_url": PROXY, "HTTPS_PROXY": "socks5://other.example", "NO_PROXY": "*"}, PROXY),
        ({"HTTPS_PROXY": "socks5://other.example", "no_proxy": "192.0.2.0/24"}, None),
    ],
)
def test_the_kubeconfig_comes_first_and_then_the_variable_for_the_servers_scheme(configure, given, proxy):
    configure("https://192.0.2.1", **given)

    assert chosen() == proxy


@pytest.mark.parametrize(
    ("source", "url", "cause"),
    [
        ("proxy_url", f"socks5://me:{TOKEN}@proxy.example", "proxy-url names a SOCKS proxy"),
        ("HTTPS_PROXY", f"socks5h://me:{TOKEN}@proxy.example", "HTTPS_PROXY names a SOCKS proxy"),
        ("https_proxy", "SOCKS4://proxy.example", "https_proxy names a SOCKS proxy"),
        ("HTTPS_PROXY", f"http://me:{TOKEN}", "HTTPS_PROXY is not the URL of an http or https proxy"),
        ("proxy_url", "ftp://proxy.example", "proxy-url is not the URL of an http or https proxy"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_refused_by_name(configure, source, url, cause):
    configure("https://192.0.2.1", **{source: url})

    with pytest.raises(UserError, match=cause) as refusal:
        chosen()
    assert TOKEN not in str(refusal.value)


async def test_requests_go_through_the_chosen_proxy_with_its_password(configure):
    async with Witness() as server, Witness() as proxy:
        configure(server.url, proxy.url.replace("//", "//me:secret@"))
        async with connect() as client:
            await client.call("GET", "/version")

    assert server.requests == []
    assert proxy.requests[0]["Proxy-Authorization"] == f"Basic {b64encode(b'me:secret').decode()}"


async def test_the_http_library_adds_no_proxy_and_no_password_of_its_own(configure, tmp_path):
    (tmp_path / "netrc").write_text("default login me password for-another-service\n")
    async with Witness() as server, Witness() as proxy:
        configure(server.url, HTTP_PROXY=proxy.url, NO_PROXY="127.0.0.0/8", NETRC=str(tmp_path / "netrc"))
        async with connect() as client:
            await client.call("GET", "/version")

    assert proxy.requests == []
    assert server.requests[0]["Authorization"] == f"Bearer {TOKEN}"
