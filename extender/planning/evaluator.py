"""Decides whether one pod moves, by asking the placement policy where its replacement would land."""

from collections.abc import Callable, Sequence

from extender.model.nodes import DELETION_CANDIDATE
from extender.model.pods import Pod, Shape
from extender.planning.checks import DisruptionChecks, PlanInput
from extender.planning.protections import protection
from extender.planning.replacement import replacement_shape, template_obstacle
from extender.planning.verdicts import Block, Motive, Move, Refusal, Stay
from extender.planning.workload import Workload
from extender.policy.fit import Fit, FullGroups
from extender.policy.inter_pod import broken
from extender.policy.ranking import Merit, Ranking, Terms, healthy
from extender.policy.siblings import Siblings
from extender.state.nodes import NodeGroup, NodeInfo

_FIXED: frozenset[NodeGroup] = frozenset()
_FULL = "is full, counting 100m and 200Mi for each container that has no request"


class MoveEvaluator:
    def __init__(self, inputs: PlanInput) -> None:
        self.inputs = inputs
        self.full_groups = FullGroups(inputs.cluster, inputs.catalog)
        self.checks = DisruptionChecks(inputs, self.full_groups)
        self.emptying = set(inputs.ledger.emptied)
        self._refusals: dict[Shape, Refusal | None] = {}
        self._models: dict[Shape, tuple[Shape, Workload | None]] = {}

    def model(self, pod: Pod) -> tuple[Pod, Workload | None]:
        """The pod as its replacement will be, still under its own UID and on its own node."""
        if pod.shape not in self._models:
            owner, inputs = pod.shape.owner, self.inputs
            workload = Workload.of(owner, inputs.cluster, inputs.catalog) if owner else None
            self._models[pod.shape] = replacement_shape(pod.shape, workload and workload.template), workload
        shape, workload = self._models[pod.shape]
        return pod if shape is pod.shape else pod._replace(shape=shape), workload

    def breach(self, pod: Pod, info: NodeInfo) -> str | None:
        """The pod's own hard rule that its node now breaks."""
        shape = pod.shape
        if not shape.spec.node_affinity.matches(info.node):
            return f"{pod.node} no longer matches its node selector or required node affinity"
        if shape.rules.cap and Siblings(self.inputs.cluster, pod).at_cap(pod.node):
            return f"{pod.node} is over its cap of {shape.rules.cap} (evenkeel/max-per-node)"
        if shape.rules.spot == "never" and info.group.spot:
            return f"{pod.node} is a spot node (evenkeel/spot: never)"
        return None

    def verdict(self, pod: Pod, *, expected: Sequence[Move] = (), moves_only: bool = False) -> Move | Stay | None:
        """None if no node is better, room or not. Room is left for the `expected` moves, which have not started.

        `moves_only` saves the search that tells a pod that wants nothing from one that finds no room.
        """
        inputs = self.inputs
        cluster, settings = inputs.cluster, inputs.settings
        source = cluster.node_infos[pod.node]
        model, workload = self.model(pod)
        ranking, breach = Ranking(cluster, settings.policy, model), self.breach(pod, source)
        wanted = forgone = None
        if not moves_only:
            wanted = _wanted(ranking, source)
            if not (wanted or breach) and ranking.minds_spot_risk:
                # It is still reported, so that its owner learns why it holds an on-demand node.
                forgone = _wanted(Ranking(cluster, settings.policy, model, ignoring_spot_risk=True), source)
            if not (wanted or breach or forgone):
                return None
        protected = protection(pod, settings, inputs.now) if pod.shape.undisturbable else None
        if refusal := protected or self._unmovable(pod, source, workload):
            return Stay(pod, *refusal, depends_on=_FIXED)
        assert workload is not None

        fit = Fit(self.full_groups, model)
        if fit.unknown:
            return Stay(pod, Block.FIT_UNKNOWN, f"fit cannot be established: {fit.unknown}")
        if forgone:
            return Stay(pod, *_too_risky(model, ranking.terms(forgone), forgone, fit))
        to_beat = None if breach else ranking.merit(source)
        target = self._landing(ranking, fit, workload, to_beat)
        surging, obstacle = self.checks.wants_surge(pod.shape), None
        if surging:
            obstacle = self.checks.surge_obstacle(pod.shape, workload, fit)
            if not obstacle and (fit.inter_pod.own or model.shape.spec.hard_spread):
                # The replacement has to fit beside the old pod, and be within its constraints without it.
                beside = Fit(self.full_groups, model, surge=True)
                landing = self._landing(ranking, beside, workload, to_beat)
                if landing and not fit.refusal(landing):
                    fit, target = beside, landing
                else:
                    obstacle = "its own anti-affinity or spread constraint leaves no place for a second copy"
            surging = obstacle is None
        if target is None:
            return None if moves_only else self._nowhere(pod, model, ranking, fit, wanted, breach)

        name, own, there = target.node.name, ranking.terms(source), ranking.terms(target)
        if loss := _loss(own, there, target) or (None if breach else _no_gain(ranking, source, target)):
            return Stay(pod, Block.NO_GAIN, f"its replacement would land on {name}, which {loss}")
        motive, reason = (Motive.CONSTRAINT, breach) if breach else self._motive(ranking, source, target, own, there)
        refusal = (
            _bad_target(own, there, source, target, motive)
            or self._harm(ranking.siblings, fit, source, target, motive)
            or (None if surging else self.checks.method_refusal(pod.shape, workload, obstacle))
            or self.checks.workload_refusal(pod, workload, target, surging=surging)
            or self._wait(fit, target, expected)
        )
        if refusal:
            return Stay(pod, *refusal)
        empties = motive is Motive.POOL and source.group.pool == cluster.nodes.on_demand
        saving = ranking.grounds(source)[-1] - ranking.grounds(target)[-1]
        return Move(pod, name, motive, reason, surging, model.on(name), saving, empties)

    def _unmovable(self, pod: Pod, source: NodeInfo, workload: Workload | None) -> Refusal | None:
        if pod.shape not in self._refusals:  # The one protection that differs within a shape, a pin, has been checked.
            inputs = self.inputs
            refusal = protection(pod, inputs.settings, inputs.now)
            if workload and not refusal:
                obstacle = workload.template and template_obstacle(workload.template, inputs.settings)
                refusal = (Block.FIT_UNKNOWN, obstacle) if obstacle else workload.gone(inputs.catalog)
            self._refusals[pod.shape] = refusal
        if source.node.do_not_disrupt and not self._refusals[pod.shape]:
            return Block.PROTECTED, "its node is annotated karpenter.sh/do-not-disrupt"
        return self._refusals[pod.shape]

    def _landing(self, ranking: Ranking, fit: Fit, workload: Workload, own: Merit | None) -> NodeInfo | None:
        """The policy's winner for the replacement, if it beats the pod's own node."""
        winner = ranking.best(fit.likely, allows=fit.allows, better_than=own)
        forbidden, node_infos = fit.inter_pod.own, self.inputs.cluster.node_infos
        if winner and broken(forbidden, winner.node) and workload.owner.kind != "StatefulSet":
            # The replacement is created while the old pod is still stopping, and its anti-affinity shuts the winner.
            # Only if it shuts every node does the replacement wait for the winner.
            def not_forbidden(name: str) -> bool:
                return fit.allows(name) and not broken(forbidden, node_infos[name].node)

            return ranking.best(fit.likely, allows=not_forbidden) or winner
        return winner

    def _nowhere(
        self, pod: Pod, model: Pod, ranking: Ranking, fit: Fit, wanted: NodeInfo | None, breach: str | None
    ) -> Stay:
        cluster, spec = self.inputs.cluster, model.shape.spec
        entangled = fit.inter_pod.lasting or spec.preferred_affinity or spec.preferred_anti_affinity or spec.soft_spread
        depends_on = None if entangled else frozenset(fit.searched)
        if breach or wanted is None:
            return Stay(pod, Block.NO_FIT, f"{breach}, but it fits on no other node", depends_on=depends_on)
        # The most useful node to name is the best one that the pod is allowed on at all.
        admitted = cluster.nodes.select(fit.admits)
        if wanted.node.name not in admitted.names:

            def allowed(group: NodeGroup) -> Callable[[str], bool] | None:
                return admitted.names.__contains__ if group in admitted.groups and healthy(group) else None

            grounds = ranking.grounds(cluster.node_infos[pod.node])
            wanted = ranking.best(allowed, better_than=grounds, by_grounds=True) or wanted
        if refusal := fit.refusal(wanted):
            reason = f"it fits on no better node: {wanted.node.name} {refusal}"
            return Stay(pod, Block.NO_FIT, reason, depends_on=depends_on)
        own, there = ranking.terms(cluster.node_infos[pod.node]), ranking.terms(wanted)
        loss = _loss(own, there, wanted) or (_FULL if there.full else "is no better")
        return Stay(pod, Block.NO_GAIN, f"{wanted.node.name} would be better, but {loss}", depends_on=depends_on)

    def _motive(
        self, ranking: Ranking, source: NodeInfo, target: NodeInfo, own: Terms, there: Terms
    ) -> tuple[Motive, str]:
        old, new, policy = source.node.name, target.node.name, self.inputs.settings.policy
        if source.fault:
            return Motive.HEALTH, f"{old} is unhealthy ({source.fault})"
        if own.misses_floor > there.misses_floor:
            return Motive.FLOOR, "its workload is below its min-on-demand floor"
        if own.avoided_spot > there.avoided_spot:
            return Motive.SAFETY, f"it avoids spot nodes (evenkeel/spot), and {old} is one"
        if own.gathers_on_spot > there.gathers_on_spot:
            return Motive.SAFETY, f"all of its workload's replicas are on the spot node {old}"
        if own.node_preferences != there.node_preferences:
            return Motive.PREFERENCE, f"{new} meets more of its preferred node affinity"
        if policy.cost(ranking.price_rank(target.group)) < policy.cost(ranking.price_rank(source.group)):
            if own.last_resort > there.last_resort:
                return Motive.POOL, f"{old} {_last_resort(source)}"
            pool_name = self.inputs.cluster.nodes.kinds.pool_name
            return Motive.POOL, f"cheaper pool: {pool_name(source.group.pool)} to {pool_name(target.group.pool)}"
        if policy.cost(on_node=there.on_node) < policy.cost(on_node=own.on_node):
            return Motive.SPREAD, f"spread: {own.on_node + 1} replicas on {old}, {there.on_node} on {new}"
        zones = source.group.zone or "no zone", target.group.zone or "no zone"
        return Motive.SPREAD, f"zone spread: {own.in_zone + 1} in {zones[0]}, {there.in_zone} in {zones[1]}"

    def _harm(self, siblings: Siblings, fit: Fit, source: NodeInfo, target: NodeInfo, motive: Motive) -> Refusal | None:
        name = target.node.name
        if 0 < siblings.total == siblings.on_node(name):
            return _gathers(name)
        if motive is Motive.SPREAD and name in self.emptying:
            return Block.EMPTYING, f"moving it would refill {name}, which is being emptied for a cheaper pool"
        if dependants := fit.inter_pod.stranded_by(source.node, target.node):
            pods = self.inputs.cluster.pods_shaped(dependants)
            who = dependants.owner.name if dependants.owner else min(pod.name for pod in pods)
            return Block.PROTECTED, f"the required pod affinity of {dependants.namespace}/{who} depends on it"
        return None

    def _wait(self, fit: Fit, target: NodeInfo, expected: Sequence[Move]) -> Refusal | None:
        name = target.node.name
        if fit.held_by_terminating(target):
            return Block.TERMINATING, f"it waits for a terminating pod that still holds its room on {name}"
        waiting = self.checks.pending_for(target) + [move.replacement for move in expected if move.target == name]
        if waiting and fit.crowds_out(target, waiting):
            return Block.PENDING, f"the Pending pod {waiting[0].key} is waiting for the room on {name}"
        return None


def _wanted(ranking: Ranking, source: NodeInfo) -> NodeInfo | None:
    """The best node that there are grounds to move to, whether or not the pod fits there."""
    return ranking.best(healthy, better_than=ranking.grounds(source), by_grounds=True)


def _too_risky(pod: Pod, there: Terms, node: NodeInfo, fit: Fit) -> Refusal:
    """Why a pod goes without a node that would be better for it if no node could be taken away."""
    name, rules = node.node.name, pod.shape.rules
    if there.avoided_spot:
        why = f'it is annotated evenkeel/spot: "{rules.spot}"' if rules.spot else "it has a volume claim"
        return Block.AVOIDS_SPOT, f'{why}, so it keeps off spot nodes; evenkeel/spot: "prefer" lets it use them'
    if refusal := fit.refusal(node):
        return Block.NO_FIT, f"it fits on no better node: {name} {refusal}"
    if there.gathers_on_spot:
        return _gathers(name)
    return Block.PROTECTED, f"the cheap pools do not draw a pod that is annotated {rules.pinned_by}"


def _gathers(name: str) -> Refusal:
    return Block.GATHERS, f"moving it would gather all replicas on one node, {name}"


def _loss(own: Terms, there: Terms, target: NodeInfo) -> str | None:
    if there.taint_preferences < own.taint_preferences:
        return "has a PreferNoSchedule taint that the pod does not tolerate"
    if there.pod_preferences < own.pod_preferences:
        return "meets less of the pod's preferred pod affinity, anti-affinity or spread"
    if any(taint.key == DELETION_CANDIDATE for taint in target.node.soft_taints):
        return "the autoscaler means to remove"
    return None


def _no_gain(ranking: Ranking, source: NodeInfo, target: NodeInfo) -> str | None:
    gains = ranking.grounds(target) < ranking.grounds(source) and ranking.merit(target) < ranking.merit(source)
    return None if gains else "is no better"


def _bad_target(own: Terms, there: Terms, source: NodeInfo, target: NodeInfo, motive: Motive) -> Refusal | None:
    """A node that a new pod may have to use is not always worth an eviction."""
    landing = f"its replacement would land on {target.node.name}, which"
    if target.suspicion:
        return Block.SUSPECT_NODE, f"{landing} is suspect: {target.suspicion.reason}"
    if motive in (Motive.CONSTRAINT, Motive.HEALTH, Motive.PREFERENCE):
        return None
    if there.last_resort > own.last_resort:
        return Block.NO_GAIN, f"{landing} {_last_resort(target)}"
    if there.full and motive in (Motive.POOL, Motive.SPREAD):
        return Block.NO_GAIN, f"{landing} {_FULL}"
    if motive is Motive.POOL and source.group.reserved and not target.group.reserved:
        return Block.NO_GAIN, f"{source.node.name} is reserved, so it is paid for whether or not it is used"
    return None


def _last_resort(info: NodeInfo) -> str:
    return "is a virtual node" if info.group.virtual else "has accelerators that the pod does not ask for"
