"""Why one pod is where it is, and why it will or will not move."""

from typing import NamedTuple

from extender.model.pods import Pod
from extender.policy.fit import Fit
from extender.policy.ranking import Ranking, Terms
from extender.policy.scope import left_alone
from extender.rebalance.gates import Situation
from extender.rebalance.judge import Judge
from extender.rebalance.planner import make_plan
from extender.rebalance.protections import protection
from extender.rebalance.verdicts import Move
from extender.state.nodes import Host


class Explanation(NamedTuple):
    ranked: list[tuple[Host, Terms]]  # The nodes that it fits on, and its own, best first.
    ruled_out: dict[str, str]
    move: Move | None
    reason: str


def explain(situation: Situation, pod: Pod) -> Explanation:
    cluster, judge = situation.cluster, Judge(situation)
    model, _ = judge.model(pod) if pod.node else (pod, None)
    ranking, fit = Ranking(cluster, situation.settings.policy, model), Fit(judge.vacancies, model)
    ruled_out = {name: why for name, host in sorted(cluster.hosts.items()) if (why := fit.refusal(host))}
    hosts = [host for name, host in cluster.hosts.items() if name not in ruled_out or name == pod.node]
    ranked = [(host, ranking.terms(host)) for host in sorted(hosts, key=ranking.standing)]
    if not pod.node:
        outlook = f"it would go to {ranked[0][0].node.name}" if ranked else "it fits on no node"
        aside = left_alone(pod.shape, situation.settings.exclude_namespaces)
        return Explanation(ranked, ruled_out, None, f"it is Pending, and {aside or outlook}")

    # Other moves can open or close the way, so the answer is the whole plan's.
    plan = make_plan(situation)
    if move := next((move for move in plan.moves if move.pod.uid == pod.uid), None):
        return Explanation(ranked, ruled_out, move, move.reason)
    reason = next((stay.reason for stay in plan.stays if stay.pod.uid == pod.uid), None)
    return Explanation(ranked, ruled_out, None, reason or _no_reason_to_move(situation, judge, pod))


def _no_reason_to_move(situation: Situation, judge: Judge, pod: Pod) -> str:
    if pod.terminating:
        return "it is terminating"
    if pod.shape.rules.surge_record:
        return "a surge move has released it, and it leaves once its replacement is Ready"
    if pod.node not in situation.cluster.hosts:
        return f"we cannot see its node, {pod.node}"
    if protected := protection(pod, situation.settings, situation.now):
        return protected[1]
    if judge.verdict(pod):
        return "once the other pods in the plan have moved, no node is better for it than its own"
    return "no node is better for it than its own, by health, safety, node affinity or cost"
