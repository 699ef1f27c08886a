"""Requests that are too large, too deep or too slow."""

import asyncio
import resource

import orjson
import pytest

from bench.synthetic.fleet import Fleet
from bench.synthetic.objects import of_machine
from extender.sandbox import until
from extender.server import calls, wire
from extender.state import assumptions
from tests.server.process import serving
from tests.server.rig import replica, request_head, status_of

POD = orjson.dumps(replica("web"))
MEMORY_CAP = 1280 * 2**20  # Of address space, of which the JSON library reserves much more than it touches.
CPU_CAP = 30  # Seconds, for all of a test's requests together.


def full_nodes(count):
    """Cloud nodes with their managed fields, and the 50 images that a kubelet reports at most."""
    node = orjson.loads(next(of_machine(Fleet(1, 1).machines[0])).json())
    node["status"]["images"] *= 50 // len(node["status"]["images"])
    node["metadata"]["name"] = "@name@"
    form = orjson.dumps(node)
    items = b",".join(form.replace(b"@name@", b"node-%d" % number) for number in range(count))
    return b'{"Pod":%s,"Nodes":{"items":[%s]}}' % (POD, items)


async def send_without_end(caller):
    reader, writer = await caller.send(request_head("filter", None))
    refusal = asyncio.create_task(status_of(reader))
    for _ in range(2 * wire.MAX_BYTES >> 20):
        if refusal.done():
            break
        writer.write(b"100000\r\n%s\r\n" % (b" " * 2**20))
        await writer.drain()
        await asyncio.sleep(0)
    return await refusal


async def test_under_a_cap_on_memory_and_time_5000_full_nodes_pass_and_worse_is_refused():
    names = orjson.dumps([f"n{number}" for number in range(wire.MAX_NODES + 1)])
    deep_node = b'{"metadata":{"name":"a"},"x":%s}' % (b"[" * wire.MAX_DEPTH * 2 + b"]" * wire.MAX_DEPTH * 2)
    huge_pod = orjson.dumps(replica("web", annotations={"x": "y" * wire.MAX_POD_BYTES}))
    refusals = [
        (b'{"Pod":%s,"NodeNames":%s}' % (POD, names), 413, "20,001 nodes"),
        (b'{"Pod":%s,"NodeNames":["%s"]}' % (POD, b"n" * 2**23), 413, "at most 253 characters"),
        (b'{"Pod":%s,"NodeNames":[]}' % huge_pod, 413, "larger than 4 MiB"),
        (b"[%s]" % (b"{}," * 15_000_000), 413, "6,000,000 JSON values"),
        (b"[" * 1_000_000 + b"]" * 1_000_000, 400, "depth"),
        (b'{"Pod":%s,"Nodes":{"items":[%s]}}' % (POD, deep_node), 400, "nested more than 250 deep"),
    ]
    async with serving() as (evenkeel, caller):
        resource.prlimit(evenkeel.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.prlimit(evenkeel.pid, resource.RLIMIT_CPU, (CPU_CAP, CPU_CAP))
        for body, expected, cause in refusals:
            status, reply = await caller.post("filter", body)
            assert status == expected and cause in reply["Error"]
        reader, _ = await caller.send(request_head("filter", 2**40))
        assert await status_of(reader) == 413
        assert await send_without_end(caller) == 413
        assert (await caller.post("filter", b"x", headers={"Content-Encoding": "gzip"}))[0] == 415

        body = full_nodes(5000)
        assert 2 * len(body) < wire.MAX_BYTES and 2 * sum(map(body.count, b",[{")) < wire.MAX_VALUES
        async with caller.session.post("/filter", data=body) as response:
            assert response.status == 200
            assert (await response.read()).count(b'"name":"node-') == 5000
        assert "Traceback" not in evenkeel.log()


async def test_stalled_clients_hold_nobody_up(caller):
    stalls = (b"", b"POST /filter HTTP/1.1\r\nHo", request_head("filter", 100) + b"{", request_head("filter", None))
    for stall in stalls * 50:
        await caller.send(stall)
    assert await caller.scores(replica("web"), ["d1", "s1"]) == {"d1": 0, "s1": 10}


async def test_a_body_that_never_arrives_is_given_up_on(caller, monkeypatch):
    monkeypatch.setattr(calls, "READ_TIMEOUT", 0.05)
    reader, _ = await caller.send(request_head("filter", 100) + b"{")
    assert await status_of(reader) == 408


@pytest.fixture
def little_room(service, monkeypatch):
    monkeypatch.setattr(service.calls, "_room", 12 * 2**20)
    padded = {"metadata": {"name": "s1"}, "padding": "x" * 10 * 2**20}
    return orjson.dumps({"Pod": replica("web"), "Nodes": {"items": [padded]}})


async def large_request_gets(caller, body, expected):
    async def gets():
        reader, writer = await caller.send(request_head("prioritize", len(body)) + body)
        status = await status_of(reader)
        writer.transport.abort()
        return status == expected

    await until(gets, f"a large request to get {expected}", timeout=8)


async def test_half_sent_requests_share_bounded_room_and_the_schedulers_are_still_served(service, caller, little_room):
    _, stalled = await caller.send(request_head("filter", len(little_room)) + little_room[:-1])
    await until(lambda: service.calls._buffered == len(little_room) - 1)
    await large_request_gets(caller, little_room, 429)
    assert await caller.scores(replica("web"), ["d1", "s1"]) == {"d1": 0, "s1": 10}
    stalled.transport.abort()
    await large_request_gets(caller, little_room, 200)


async def test_a_large_reply_that_nobody_reads_takes_that_room_and_is_dropped(caller, little_room, monkeypatch):
    monkeypatch.setattr(calls, "READ_TIMEOUT", 1.0)
    reader, _ = await caller.send(request_head("filter", len(little_room)) + little_room)
    assert await status_of(reader) == 200
    await large_request_gets(caller, little_room, 429)
    await large_request_gets(caller, little_room, 200)


async def test_open_assumptions_are_bounded_and_the_oldest_gives_way(service, caller, monkeypatch):
    monkeypatch.setattr(assumptions, "MAX_OPEN", 5)
    pods = [replica("web") for _ in range(8)]
    for pod in pods:
        assert max((await caller.scores(pod, ["s1", "s2"])).values()) == 10
    assert set(service.store.cluster.pods) == {pod["metadata"]["uid"] for pod in pods[3:]}
