"""The policy as docs/placement.md states it, with no index, cache or shortcut. The product is held equal to this."""

import math
from collections import Counter

from extender.model.nodes import untolerated


def plain_order(pod, nodes, pods, chosen):
    """The names of the nodes, best first."""
    others = [other for other in pods if other.uid != pod.uid]
    live = [other for other in others if not other.terminating]
    siblings = [other for other in live if pod.shape.owner and other.shape.owner == pod.shape.owner]
    by_name = {node.name: node for node in nodes}
    spec, on_demand = pod.shape.spec, len(chosen.cheap_pools)

    def rank(node):
        pools = [any(selector.matches(node.labels) for selector in pool) for pool in chosen.cheap_pools]
        return [*pools, True].index(True)

    def homes(term):
        selected = [p for p in live if p.shape.namespace in term.namespaces and term.selector.matches(p.shape.labels)]
        return [by_name[p.node] for p in selected if p.node in by_name]

    def shares_domain(node, term):
        key = term.topology_key
        return key in node.labels and any(home.labels.get(key) == node.labels[key] for home in homes(term))

    def within_skew(node, spread):
        key = spread.term.topology_key
        eligible = [
            other
            for other in nodes
            if all(each.term.topology_key in other.labels for each in spec.soft_spread)
            and (not spread.honors_affinity or spec.node_affinity.matches(other))
            and not (spread.honors_taints and untolerated(other.hard_taints, spec.tolerations))
        ]
        counts = Counter(home.labels[key] for home in homes(spread.term) if home in eligible)
        fewest = min((counts[other.labels[key]] for other in eligible), default=0)
        itself = spread.term.selector.matches(pod.shape.labels)
        return key in node.labels and counts[node.labels[key]] + itself - fewest <= spread.max_skew

    def standing(node):
        placed = [by_name[sibling.node] for sibling in siblings if sibling.node in by_name]
        floor = pod.shape.rules.floor or chosen.min_on_demand
        wanted = floor.replicas + math.ceil(floor.share * (len(siblings) + 1))
        below_floor = sum(rank(home) == on_demand for home in placed) < wanted
        wishes = (
            sum(weight for weight, term in spec.node_wishes if term.matches(node))
            + sum(weight for weight, term in spec.affinity_wishes if shares_domain(node, term))
            + sum(weight for weight, term in spec.anti_affinity_wishes if not shares_domain(node, term))
            + sum(100 for spread in spec.soft_spread if within_skew(node, spread))
            - 100 * len(untolerated(node.soft_taints, spec.tolerations))
        )
        cost = (
            chosen.weight_pool * rank(node) * (not pod.shape.precious)
            + chosen.weight_spread * placed.count(node)
            + chosen.weight_zone * sum(home.zone == node.zone for home in placed)
        )
        held = [other.shape.spec.requests for other in others if other.node == node.name]
        free_cpu = node.allocatable.cpu - sum(requests.cpu for requests in held)
        free_memory = node.allocatable.memory - sum(requests.memory for requests in held)
        health = 2 if node.trouble else node.departing
        return health, below_floor and rank(node) != on_demand, -wishes, cost, -free_cpu, -free_memory, node.name

    return [node.name for node in sorted(nodes, key=standing)]
