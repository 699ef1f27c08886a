"""`evenkeel serve` as a process, with an API server that is down."""

import socket
from contextlib import asynccontextmanager, closing

import yaml

from extender.sandbox import until
from extender.sandbox.processes import Supervisor, free_port
from extender.sandbox.service import Evenkeel
from tests.server.rig import Caller

TOKEN = "token-that-must-stay-secret"


def kubeconfig(server, user=None):
    return {
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": user or {"token": TOKEN}}],
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "here",
    }


@asynccontextmanager
async def serving(**settings):
    with closing(Supervisor()) as supervisor, socket.socket() as down:
        down.bind(("127.0.0.1", 0))  # It never listens.
        path = supervisor.folder / "kubeconfig"
        path.write_text(yaml.safe_dump(kubeconfig(f"https://127.0.0.1:{down.getsockname()[1]}")))
        evenkeel = Evenkeel(supervisor, path, {"listen": f"127.0.0.1:{free_port()}", **settings})
        await evenkeel.start(wait=False)
        await until(lambda: '"serving"' in evenkeel.log() or not evenkeel.running, "serve to listen")
        assert evenkeel.running, evenkeel.log()
        async with Caller(evenkeel.url) as caller:
            yield evenkeel, caller
