"""The extender protocol over HTTP."""

import json

import pytest

from extender.sandbox.objects import name_of, node
from extender.state.freshness import GIVE_UP_AFTER
from tests.server.rig import replica, request_head, status_of

NAMES = ["d1", "s1", "s2"]
NODES = {"kind": "NodeList", "items": [node(name) for name in NAMES]}
CAPPED = {"evenkeel/max-per-node": "1"}


@pytest.mark.parametrize(
    ("pod_key", "rest", "full"),
    [
        ("Pod", {"NodeNames": NAMES}, False),
        ("pod", {"nodenames": NAMES}, False),
        ("pod", {"nodeNames": NAMES, "Unknown": 1}, False),
        ("Pod", {"Nodes": None, "NodeNames": NAMES}, False),
        ("Pod", {"Nodes": NODES, "NodeNames": None}, True),
        ("pod", {"nodes": NODES}, True),
    ],
)
async def test_each_spelling_gets_the_same_answer_in_the_form_asked(service, caller, pod_key, rest, full):
    service.add(replica("web", "s1", annotations=CAPPED))
    request = {pod_key: replica("web", annotations=CAPPED), **rest}

    status, reply = await caller.post("filter", request)
    assert (status, reply["Error"]) == (200, "")
    assert reply["NodeNames"] == (None if full else ["d1", "s2"])
    assert reply["Nodes"] == ({"items": [NODES["items"][0], NODES["items"][2]]} if full else None)
    assert list(reply["FailedAndUnresolvableNodes"]) == ["s1"]
    assert "evenkeel/max-per-node" in reply["FailedAndUnresolvableNodes"]["s1"]

    scores = [{"Host": "d1", "Score": 0}, {"Host": "s1", "Score": 0}, {"Host": "s2", "Score": 10}]
    assert await caller.post("prioritize", request) == (200, scores)


@pytest.mark.parametrize("verb", ["filter", "prioritize"])
async def test_neither_node_field_is_a_clear_error(caller, verb):
    reply = await caller.post(verb, {"Pod": replica("web"), "Nodes": None, "NodeNames": None})
    assert reply == (400, {"Error": "the request has neither NodeNames nor Nodes"})


async def test_an_empty_list_of_nodes_gets_an_empty_answer(caller):
    assert (await caller.ask("filter", replica("web"), []))["NodeNames"] == []
    assert await caller.ask("prioritize", replica("web"), []) == []


async def test_odd_node_names_come_back_as_they_went(caller):
    names = ['a"b', "c\\d", "\u00e9\n", "", "s1"]
    assert await caller.scores(replica("web"), names) == dict.fromkeys(names, 0) | {"s1": 10}


@pytest.mark.parametrize("form", ["NodeNameToMetaVictims", "NodeNameToVictims"])
async def test_preempt_drops_the_nodes_that_the_cap_would_still_refuse(service, caller, form):
    on_s1, on_s2, stranger, other = replica("web", "s1"), replica("web", "s2"), replica("a", "s1"), replica("b", "d1")
    service.add(on_s1, on_s2, stranger, other)

    def victims(pod, form):
        entry = pod if form == "NodeNameToVictims" else {"UID": pod["metadata"]["uid"]}
        return {"Pods": [entry], "NumPDBViolations": 1}

    offered = {pod["spec"]["nodeName"]: victims(pod, form) for pod in (stranger, on_s2, other)}
    kept = {"s2": victims(on_s2, "meta"), "d1": victims(other, "meta")}
    reply = await caller.post("preempt", {"Pod": replica("web", annotations=CAPPED), form: offered})
    assert reply == (200, {"NodeNameToMetaVictims": kept})

    _, reply = await caller.post("preempt", {"Pod": replica("web"), form: offered})
    assert list(reply["NodeNameToMetaVictims"]) == ["s1", "s2", "d1"]


@pytest.mark.parametrize("trouble", [{"synced": False, "staleness": 1}, {"staleness": GIVE_UP_AFTER}])
async def test_without_a_good_cache_every_node_passes_and_scores_alike(service, caller, trouble):
    service.add(replica("web", "s1", annotations=CAPPED))
    vars(service.pod_watch).update(trouble)
    pod = replica("web", annotations=CAPPED)

    assert (await caller.ask("filter", pod, NAMES))["NodeNames"] == NAMES
    assert await caller.scores(pod, NAMES) == dict.fromkeys(NAMES, 0)
    _, reply = await caller.post("preempt", {"Pod": pod, "NodeNameToMetaVictims": {"s1": {"Pods": []}}})
    assert list(reply["NodeNameToMetaVictims"]) == ["s1"]
    assert not service.store.assumptions.open
    status, text = await caller.get("/readyz")
    assert status == 503 and "the cache of pods" in text
    assert (await caller.get("/healthz"))[0] == 200


async def test_nodes_that_we_have_not_seen_pass_and_get_a_score(caller):
    pod = replica("web", annotations=CAPPED)
    assert (await caller.ask("filter", pod, ["new", "s1"]))["NodeNames"] == ["new", "s1"]
    assert await caller.scores(pod, ["new", "s1"]) == {"new": 0, "s1": 10}
    assert await caller.scores(replica("web"), ["new", "newer"]) == {"new": 0, "newer": 0}


async def test_a_pod_that_we_cannot_read_is_not_kept_from_running(caller, caplog):
    pod = replica("web", cpu="lots")
    assert (await caller.ask("filter", pod, NAMES))["NodeNames"] == NAMES
    assert await caller.scores(pod, NAMES) == dict.fromkeys(NAMES, 0)
    assert "'lots' is not a quantity" in caplog.text


@pytest.mark.parametrize(
    ("verb", "body", "cause"),
    [
        ("filter", b"", "not valid JSON"),
        ("filter", b'{"Pod": {', "not valid JSON"),
        ("prioritize", b'{"\xff": 1}', "not valid JSON"),
        ("filter", b"[]", "must be a JSON object"),
        ("filter", {"NodeNames": NAMES}, "no Pod"),
        ("prioritize", {"Pod": 7, "NodeNames": NAMES}, "no Pod"),
        ("filter", {"Pod": {}, "NodeNames": "s1"}, "must be a list"),
        ("prioritize", {"Pod": {}, "NodeNames": [1]}, "must be strings"),
        ("filter", {"Pod": {}, "Nodes": []}, "must be a NodeList"),
        ("filter", {"Pod": {}, "Nodes": {"items": [{}]}}, "metadata.name"),
        ("preempt", {"Pod": {}}, "neither NodeNameToMetaVictims nor NodeNameToVictims"),
        ("preempt", {"Pod": {}, "NodeNameToMetaVictims": {"s1": {"Pods": [{}]}}}, "needs a UID"),
    ],
)
async def test_a_malformed_request_gets_its_cause_and_the_next_is_served(caller, verb, body, cause):
    status, reply = await caller.post(verb, body)
    assert status == 400 and cause in reply["Error"]
    assert await caller.scores(replica("web"), ["d1", "s1"]) == {"d1": 0, "s1": 10}


async def test_a_request_may_come_in_chunks(caller):
    body = json.dumps({"Pod": replica("web"), "NodeNames": NAMES}).encode()
    reader, writer = await caller.send(request_head("filter", None) + b"5\r\n%s\r\n" % body[:5])
    await caller.get("/healthz")
    writer.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body) - 5, body[5:]))
    assert await status_of(reader) == 200


@pytest.mark.parametrize(
    ("annotation", "value", "advice"),
    [
        ("evenkeel/max-per-node", "0", "a whole number, 1 or more"),
        ("evenkeel/min-on-demand", "140%", "a percentage from 0% to 100%"),
        ("evenkeel/placement", "never", '"off" or "on"'),
        ("evenkeel/rebalance", "serge", "on, surge and downtime"),
        ("evenkeel/max-per-nod", "1", "did you mean evenkeel/max-per-node?"),
        ("evenkeel/schedule", "on", "it is a label for a Namespace"),
    ],
)
async def test_a_bad_annotation_is_reported_once_and_changes_nothing(
    service, caller, caplog, annotation, value, advice
):
    service.add(replica("web", "s1"))
    pod = replica("web", annotations={annotation: value})
    assert (await caller.ask("filter", pod, NAMES))["NodeNames"] == NAMES
    assert await caller.scores(pod, NAMES) == {"d1": 0, "s1": 0, "s2": 10}
    (message,) = caplog.messages
    assert "default/web-5d4f" in message and annotation in message and advice in message
    assert name_of(pod) not in message, "the workload is what its owner has to mend"
