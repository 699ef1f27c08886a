"""The extender and admission protocols: bytes in, values out, and back."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import orjson

from extender.model.fields import BadObject, Json, parser
from extender.model.pods import Pod, parse_pod

TOP_SCORE = 10
MAX_NODES = 20_000
MAX_BYTES = 128 * 2**20
MAX_POD_BYTES = 4 * 2**20  # The API server takes 3 MiB at most.
MAX_VALUES = 6_000_000  # Decoded, a value takes many times its bytes, so size alone does not bound memory.
MAX_DEPTH = 250  # Where orjson stops encoding.
MAX_NAME = 253
_BETWEEN_HOSTS = '","Score":0},{"Host":"'


class BadRequest(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class ExtenderArgs(NamedTuple):
    """A `filter` or `prioritize` call."""

    pod: Pod | None  # None if we cannot read it. That is no reason to keep it from running.
    names: list[str]
    nodes: list[Json] | None  # The full objects, if it came in that form.
    unreadable: str = ""
    plain_names: bool = False  # None of them needs an escape in JSON.


class Victims(NamedTuple):
    uids: list[str]
    budget_violations: int


def parse_args(body: bytes) -> ExtenderArgs:
    fields = _decode(body)
    names, nodes = fields.get("nodenames"), None
    if names is None:
        if fields.get("nodes") is None:
            raise BadRequest("the request has neither NodeNames nor Nodes")
        try:
            nodes = _fold(fields["nodes"]).get("items") or []
            names = [node["metadata"]["name"] for node in nodes]
        except (TypeError, KeyError, AttributeError):
            raise BadRequest("Nodes must be a NodeList whose items each have a metadata.name") from None
    if not isinstance(names, list):
        raise BadRequest("NodeNames must be a list of strings")
    _check_count(names)
    try:
        letters = "".join(names)
    except TypeError:
        raise BadRequest("node names must be strings") from None
    if len(letters) > MAX_NAME * MAX_NODES:
        raise BadRequest(f"node names are at most {MAX_NAME} characters long", 413)
    pod, unreadable = _pod(fields, len(body))
    return ExtenderArgs(pod, names, nodes, unreadable, len(orjson.dumps(letters)) == len(letters) + 2)


def parse_preemption(body: bytes) -> tuple[Pod | None, dict[str, Victims]]:
    fields = _decode(body)
    by_uid = fields.get("nodenametometavictims")
    offered = fields.get("nodenametovictims") if by_uid is None else by_uid
    if not isinstance(offered, dict):
        raise BadRequest("the request has neither NodeNameToMetaVictims nor NodeNameToVictims")
    _check_count(offered)
    victims = {}
    try:
        for node, raw in offered.items():
            entry = _fold(raw or {})
            uids = [_fold(pod["metadata"] if by_uid is None else pod)["uid"] for pod in entry.get("pods") or ()]
            "".join(uids)
            victims[node] = Victims(uids, max(0, min(int(entry.get("numpdbviolations") or 0), 2**31)))
    except (TypeError, KeyError, AttributeError, ValueError):
        raise BadRequest("each node's victims must be {Pods, NumPDBViolations}, and each pod needs a UID") from None
    return _pod(fields, len(body))[0], victims


def parse_review(body: bytes) -> Json:
    """The request of an AdmissionReview."""
    request = _decode(body, "an AdmissionReview").get("request")
    if not isinstance(request, dict) or not isinstance(request.get("uid"), str) or len(request["uid"]) > MAX_NAME:
        raise BadRequest("the request is not an AdmissionReview with a request.uid")
    return request


@parser
def pod_being_created(request: Json) -> Pod | None:
    """None if the review is of something else. The pod may have no name yet, and its namespace is the request's."""
    kind = request["kind"]
    if (request["operation"], kind.get("group") or "", kind["kind"]) != ("CREATE", "", "Pod"):
        return None
    raw = request["object"]
    if request.get("subResource") or not isinstance(raw.get("spec"), dict):
        return None
    meta = {**(raw.get("metadata") or {}), "name": "", "uid": "new", "namespace": request["namespace"]}
    return parse_pod({"metadata": meta, "spec": raw["spec"]})


def filter_reply(args: ExtenderArgs, passed: list[str], refused: Mapping[str, str]) -> bytes:
    reply: Json = {"Nodes": None, "NodeNames": passed, "FailedNodes": {}}
    if args.nodes is not None:
        keep = set(passed)
        items = [node for name, node in zip(args.names, args.nodes, strict=True) if name in keep]
        reply |= {"Nodes": {"items": items}, "NodeNames": None}
    try:
        # Unresolvable, because preemption would look for victims on the node and never ask this filter again.
        return orjson.dumps(reply | {"FailedAndUnresolvableNodes": refused, "Error": ""})
    except TypeError:
        raise BadRequest(f"the nodes are nested more than {MAX_DEPTH} deep") from None


def prioritize_reply(args: ExtenderArgs, winner: str | None) -> bytes:
    """The top score for the winner, which is one of the names, and 0 for the rest."""
    names = args.names
    if not names or not args.plain_names:
        return orjson.dumps([{"Host": name, "Score": TOP_SCORE if name == winner else 0} for name in names])
    # One join of the names is far cheaper than a dict a node. What differs is put into the names beforehand.
    hosts = names.copy()
    hosts[-1] += f'","Score":{TOP_SCORE if winner == names[-1] else 0}}}]'
    if winner is not None and winner != names[-1]:
        at = names.index(winner)
        hosts[at : at + 2] = [f'{winner}","Score":{TOP_SCORE}}},{{"Host":"{hosts[at + 1]}']
    hosts[0] = '[{"Host":"' + hosts[0]
    return _BETWEEN_HOSTS.join(hosts).encode()


def preempt_reply(victims: Mapping[str, Victims]) -> bytes:
    kept = {
        node: {"Pods": [{"UID": uid} for uid in entry.uids], "NumPDBViolations": entry.budget_violations}
        for node, entry in victims.items()
    }
    return orjson.dumps({"NodeNameToMetaVictims": kept})


def _decode(body: bytes, expected: str = "Pod and NodeNames") -> Json:
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise BadRequest(f"the request holds more than {MAX_VALUES:,} JSON values", 413)
    try:
        request = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"the request is not valid JSON: {error.msg} at character {error.pos}") from None
    if not isinstance(request, dict):
        raise BadRequest(f"the request must be a JSON object with {expected}")
    return _fold(request)


def _fold(fields: Any) -> Json:
    """Go matches keys whatever their case, and schedulers before 1.17 sent them in lower case."""
    return {key.lower(): value for key, value in fields.items() if value is not None}


def _check_count(nodes: Collection[str]) -> None:
    if len(nodes) > MAX_NODES:
        raise BadRequest(f"the request names {len(nodes):,} nodes; the limit is {MAX_NODES:,}", 413)


def _pod(fields: Json, size: int) -> tuple[Pod | None, str]:
    raw = fields.get("pod")
    if not isinstance(raw, dict):
        raise BadRequest("the request has no Pod object")
    try:
        if size > MAX_POD_BYTES and len(orjson.dumps(raw)) > MAX_POD_BYTES:
            raise BadRequest(f"the pod is larger than {MAX_POD_BYTES // 2**20} MiB", 413)
        return parse_pod(raw), ""
    except (BadObject, orjson.JSONEncodeError) as error:
        return None, str(error)
