"""What makes a node suspect, what does not, and how suspicion ends. Time is virtual."""

from datetime import UTC, datetime

import pytest

from extender.model import kinds
from extender.model.pods import parse_pod
from extender.planning.inputs import PlanInput
from extender.planning.planner import make_plan
from extender.server.placer import Placer
from tests.unit.worlds import NOW, blocks, configured, nodes, replica, stored

TIMEOUT = 180
OVERDUE = TIMEOUT + 1
SECRET = {"volumes": [{"name": "key", "secret": {"secretName": "missing"}}]}


class World:
    def __init__(self, **variables):
        self.chosen, self.now, self.count = configured(**variables), NOW, 0
        self.store = stored(nodes("s1", "s2", "d1", "d2", cpu=64), self.chosen)

    @property
    def suspects(self):
        return {name for name, host in self.store.cluster.node_infos.items() if host.suspicion}

    def start(self, app, node, reason=None, **options):
        """Binds a new pod. It is Ready, or else shows the `reason`."""
        self.count += 1
        pod = replica(app, f"{app}-{self.count}", node, **options)
        pod["metadata"]["creationTimestamp"] = self._stamp()
        self.report(pod, reason)
        return pod

    def report(self, pod, reason=None):
        restarts = int(reason == "CrashLoopBackOff" or bool(pod["status"].get("restarted")))
        running = reason in (None, "CrashLoopBackOff", "unready")
        state = {"running": {}} if reason in (None, "unready") else {"waiting": {"reason": reason}}
        pod["status"] = {
            "phase": "Running" if running else "Pending",
            "conditions": [{"type": "Ready", "status": str(reason is None), "lastTransitionTime": self._stamp()}],
            "containerStatuses": [{"name": "app", "state": state, "restartCount": restarts}],
            "restarted": restarts,
        }
        if reason in ("OutOfcpu", "SysctlForbidden"):
            pod["status"] = {"phase": "Failed", "reason": reason, "message": "Pod was rejected: no"}
        self.store.apply(kinds.POD, pod, self.now)

    def delete(self, *pods):
        for pod in pods:
            self.store.remove(kinds.POD, pod["metadata"]["uid"])
        self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        list(self.store.health.review(self.now, TIMEOUT))

    def burst(self, size, offered=("s1", "d1")):
        """Where the pods of a new workload would go."""
        self.count += 1
        pods = [parse_pod(replica(f"new{self.count}", f"new{self.count}-{at}")) for at in range(size)]
        homes = [Placer(self.store, self.chosen).prioritize(pod, list(offered), 0.0) for pod in pods]
        for pod in pods:
            self.store.assumptions.forget(pod.uid)
        return homes

    def winner(self, offered=("s1", "d1")):
        return self.burst(1, offered)[0]

    def break_s1(self):
        stuck = self.start("web", "s1", "ContainerCreating")
        self.start("web", "d1")
        self.wait(OVERDUE)
        assert self.suspects == {"s1"}
        return stuck

    def _stamp(self):
        return datetime.fromtimestamp(self.now, UTC).isoformat()


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize(
    ("reason", "options", "workloads"),
    [
        ("ContainerCreating", {}, 1),
        ("ContainerCreating", SECRET, 2),
        ("ImagePullBackOff", {}, 2),
        ("unready", {}, 2),
        ("CrashLoopBackOff", {}, 2),
        ("OutOfcpu", {}, 3),
    ],
)
def test_pods_that_fail_on_one_node_while_their_siblings_run_make_it_suspect(world, reason, options, workloads):
    for app in "abc"[:workloads]:
        assert world.suspects == set()
        world.start(app, "s1", reason, **options)
        world.start(app, "d1", **options)
        world.wait(OVERDUE)
    assert world.suspects == {"s1"} and world.winner() == "d1"


def test_a_pod_has_the_start_timeout_but_a_rejection_counts_at_once(world):
    world.start("web", "s1", "ContainerCreating")
    world.start("web", "d1")
    for _ in range(3):
        world.start("api", "s2", "OutOfcpu")
    world.wait(TIMEOUT - 1)
    assert world.suspects == {"s2"}


@pytest.mark.parametrize(
    ("reason", "options"),
    [
        ("ImagePullBackOff", {}),
        ("InvalidImageName", {}),
        ("CreateContainerConfigError", {}),
        ("ContainerCreating", SECRET),
        ("CrashLoopBackOff", {}),
        ("unready", {}),
        ("SysctlForbidden", {}),
    ],
)
@pytest.mark.parametrize("homes", [["s1"], ["s1", "s1", "s2"], ["s1", "d1"]], ids="+".join)
def test_workloads_with_a_fault_of_their_own_blame_no_node(world, reason, options, homes):
    for app in "abcdef":
        for home in homes:
            world.start(app, home, reason, **options)
    world.wait(OVERDUE)
    assert world.suspects == set()


@pytest.mark.parametrize("reason", ["ContainerCreating", "OutOfcpu"])
def test_workloads_that_start_nowhere_for_no_visible_reason_blame_no_node(world, reason):
    for app in "abcdef":
        world.start(app, "s1", reason)
        world.start(app, "d1", reason)
    world.wait(OVERDUE)
    assert world.suspects == set()


@pytest.mark.parametrize(("reason", "options"), [("ImagePullBackOff", {}), ("ContainerCreating", SECRET)])
def test_replicas_that_started_before_the_image_or_secret_was_deleted_are_no_witnesses(world, reason, options):
    for app in "abcdef":
        world.start(app, "d1", **options)
    world.wait(60)
    for app in "abcdef":
        world.start(app, "s1", reason, **options)
    world.wait(OVERDUE)
    assert world.suspects == set()


def test_an_app_that_crashes_now_and_then_anywhere_blames_no_node(world):
    for home in ("s1", "s2"):
        for reason in (None, "CrashLoopBackOff", "CrashLoopBackOff"):
            world.start("flaky", home, reason)
    world.wait(OVERDUE)
    assert world.suspects == set()


def test_a_cheap_pool_that_starts_nothing_is_suspect_although_no_replica_runs_anywhere(world):
    for app in "abc":
        assert world.suspects == set()
        world.start(app, "s1", "ContainerCreating")
        world.start(app, "s2", "ContainerCreating")
        world.wait(OVERDUE)
    assert world.suspects == {"s1", "s2"}


def test_a_suspect_node_is_still_chosen_when_no_other_is_offered(world):
    world.break_s1()
    assert world.winner(["s1"]) == "s1"


def test_suspicion_lifts_when_the_stuck_pod_starts(world):
    stuck = world.break_s1()
    world.wait(1000 * TIMEOUT)
    assert world.burst(2) == ["d1", "d1"]
    world.report(stuck)
    world.wait(0)
    assert world.suspects == set() and world.winner() == "s1"


@pytest.mark.parametrize(("options", "suspects"), [({}, set()), ({"hostNetwork": True}, {"s1"})])
def test_suspicion_lifts_when_a_later_pod_starts_unless_it_needs_no_network(world, options, suspects):
    world.break_s1()
    world.start("agent", "s1", **options)
    world.wait(0)
    assert world.suspects == suspects


def test_suspicion_outlives_its_pods_and_is_tested_with_one_pod_after_a_growing_wait(world):
    world.delete(world.break_s1())
    for wait in (5, 10, 20):
        world.wait(wait * TIMEOUT - 1)
        assert world.burst(2) == ["d1", "d1"]
        world.wait(1)
        assert world.winner() == "d1"
        assert world.burst(3) + world.burst(2) == ["d1", "s1", "d1", "d1", "d1"]
        trial = world.start("trial", "s1", "ContainerCreating")
        world.wait(TIMEOUT)
        world.wait(1)
        world.delete(trial)
        world.now -= 1  # The wait began while the pod still had time.
    world.wait(40 * TIMEOUT)
    assert world.burst(2) == ["d1", "s1"]
    world.report(world.start("trial", "s1", "ContainerCreating"))
    world.wait(0)
    assert world.suspects == set()


def test_a_node_where_pods_crash_after_a_while_is_not_cleared_by_a_start(world):
    crashing = [world.start("web", "s1") for _ in range(2)]
    world.start("web", "d1")
    for reason in ("CrashLoopBackOff", None, "CrashLoopBackOff", None, "CrashLoopBackOff"):
        world.wait(50)
        for pod in crashing:
            world.report(pod, reason)
    world.wait(0)
    assert world.suspects == {"s1"}
    world.wait(10)
    world.start("api", "s1")
    world.wait(TIMEOUT - 1)
    assert world.suspects == {"s1"}
    world.wait(1)
    assert world.suspects == set()


def test_a_node_that_is_rebooted_or_replaced_starts_afresh(world):
    world.delete(world.break_s1())
    (down,) = nodes("s1")
    down["status"]["conditions"][0]["status"] = "False"
    for raw in (down, *nodes("s1")):
        world.store.apply(kinds.NODE, raw, world.now)
    world.wait(0)
    assert world.suspects == set()


def test_no_pod_moves_to_a_suspect_node_even_for_its_trial_and_none_that_runs_moves_off(world):
    world.store.remove(kinds.NODE, "s2")
    for home in ("s1", "d1"):
        world.start("old", home)
    for home in ("d1", "d2"):
        world.start("api", home)
    world.wait(10)
    world.delete(world.break_s1())
    for wait in (0, 5 * TIMEOUT):
        world.wait(wait)
        made = make_plan(PlanInput(world.store.cluster, world.store.catalog, world.chosen, world.now))
        assert (made.moves, blocks(made)) == ([], set())


@pytest.mark.parametrize(
    ("options", "rescued"),
    [
        ({}, True),
        ({"volumes": [{"name": "mesh", "emptyDir": {}}]}, True),
        ({"kind": None}, False),
        ({"kind": "StatefulSet"}, False),
        ({"annotations": {"evenkeel/rebalance": "off"}}, False),
        ({"nodeSelector": {"kubernetes.io/hostname": "s1"}}, False),
    ],
)
def test_pods_that_never_started_on_a_suspect_node_are_rescued_or_listed(world, options, rescued):
    world.start("solo", "s1", "ContainerCreating", **options)
    world.start("crashing", "s1", "CrashLoopBackOff")
    world.break_s1()
    made = make_plan(PlanInput(world.store.cluster, world.store.catalog, world.chosen, world.now))
    rescues = {move.pod.name: move.target for move in made.moves if move.motive == "rescue"}
    assert rescues.keys() == {"web-3", *["solo-1"] * rescued} and "s1" not in rescues.values()
    assert ("solo-1" in [stay.pod.name for stay in made.stays if "suspect node s1" in stay.reason]) != rescued


def test_a_workload_is_risked_on_one_trial_at_most(world):
    stuck = [world.start("web", home, "ContainerCreating") for home in ("s1", "s2")]
    world.start("web", "d1")
    world.wait(OVERDUE)
    world.delete(*stuck)
    world.wait(5 * TIMEOUT)
    assert world.burst(4, ["s1", "s2", "d1"]) == ["d1", "s1", "d1", "d1"]


def test_standby_replicas_that_are_never_ready_do_not_keep_a_node_suspect_for_ever(world):
    for app in "ab":
        world.start(app, "s1", "unready")
        world.start(app, "d1")
    world.wait(OVERDUE)
    world.wait(5 * TIMEOUT)
    assert world.burst(2) == ["d1", "s1"]


def test_pods_that_crashed_once_and_run_now_blame_no_node(world):
    pods = [world.start("web", "s1", "CrashLoopBackOff") for _ in range(2)]
    world.start("web", "d1")
    world.wait(40)
    for pod in pods:
        world.report(pod)
    world.wait(OVERDUE - 40)
    assert world.suspects == set()


def test_newcomers_that_are_ready_for_a_moment_do_not_clear_the_pods_before_them(world):
    for app in "abcd":
        pod = world.start(app, "s1")
        world.start(app, "d1")
        world.wait(30)
        world.report(pod, "unready")
        world.wait(70)
    assert world.suspects == {"s1"}


def test_a_witness_that_has_finished_still_counts(world):
    world.break_s1()
    world.store.remove(kinds.POD, "uid-web-2")
    world.wait(1)
    assert world.suspects == {"s1"}


def test_another_revision_of_a_stateful_set_is_no_witness(world):
    for home, revision, reason in (("s1", "2", "CrashLoopBackOff"),) * 2 + (("d1", "1", None),):
        world.start("db", home, reason, labels={"controller-revision-hash": revision})
    world.wait(OVERDUE)
    assert world.suspects == set()


def test_pods_with_volumes_that_start_nowhere_in_three_namespaces_blame_their_node(world):
    for app in "abc":
        assert world.suspects == set()
        world.start(app, "s1", "ContainerCreating", namespace=app, **SECRET)
        world.wait(OVERDUE)
    assert world.suspects == {"s1"}


def test_an_injected_token_is_no_volume_that_could_be_missing(world):
    sources = [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "kube-root-ca.crt"}}]
    world.start("web", "s1", "ContainerCreating", volumes=[{"name": "token", "projected": {"sources": sources}}])
    world.start("web", "d1")
    world.wait(OVERDUE)
    assert world.suspects == {"s1"}


def test_a_list_does_not_bring_back_rejections_from_before_the_node_recovered(world):
    rejected = [world.start("api", "s1", "OutOfcpu") for _ in range(3)]
    world.wait(10)
    for ready in ("False", "True"):
        (raw,) = nodes("s1")
        raw["status"]["conditions"][0] |= {"status": ready, "lastTransitionTime": world._stamp()}
        world.store.apply(kinds.NODE, raw, world.now)
    for pod in rejected:
        world.store.apply(kinds.POD, pod, world.now)
    world.wait(1)
    assert world.suspects == set()


def test_pods_that_lost_a_race_for_the_last_room_blame_no_node(world):
    world.start("winner", "s1", cpu=64)
    for app in "abcdef":
        world.start(app, "s1", "OutOfcpu")
    world.wait(1)
    assert world.suspects == set()


def test_a_failed_pod_that_cannot_be_read_holds_no_room(world):
    world.start("api", "s1", "OutOfcpu", cpu="lots")
    assert world.store.cluster.node_infos["s1"].pods == []


def test_what_is_remembered_is_bounded_and_forgotten(world):
    for _ in range(500):
        world.start("api", "s1", "OutOfcpu")
    world.start("api", "s2", "OutOfcpu")
    world.wait(0)
    assert len(world.store.health._failures) == 17
    world.store.remove(kinds.NODE, "s1")
    world.wait(11 * TIMEOUT)
    assert not world.store.health._failures and not world.store.health.suspects


def test_it_can_be_turned_off():
    world = World(node_problems="off")
    for _ in range(5):
        world.start("api", "s1", "OutOfcpu")
    world.wait(OVERDUE)
    assert world.suspects == set()


def test_an_old_pod_that_fails_a_probe_for_a_moment_neither_clears_a_node_nor_uses_up_its_trial(world):
    old = world.start("old", "s1")
    world.wait(86400)
    stuck = world.break_s1()

    def blip():
        world.report(old, "unready")
        world.wait(4)
        world.report(old)
        world.wait(1)

    blip()
    assert world.suspects == {"s1"}
    world.delete(stuck)
    world.wait(6 * TIMEOUT)
    blip()
    assert world.store.health.on_trial() == ["s1"]


@pytest.mark.parametrize(("ended_ago", "suspects"), [(86400, set()), (5, {"s1"})])
def test_only_a_restart_as_recent_as_the_failure_is_a_crash(world, ended_ago, suspects):
    pods = [world.start("web", "s1") for _ in range(2)]
    world.wait(2 * 86400)
    ended = {"terminated": {"finishedAt": datetime.fromtimestamp(world.now - ended_ago, UTC).isoformat()}}
    for pod in pods:
        world.report(pod, "unready")
        pod["status"]["containerStatuses"][0] |= {"restartCount": 1, "lastState": ended}
        world.store.apply(kinds.POD, pod, world.now)
    world.start("web", "d1")
    world.wait(OVERDUE)
    assert world.suspects == suspects


def test_problem_conditions_that_are_switched_off_neither_hide_a_recovery_nor_count_as_a_change():
    world, (node,) = World(node_problems="off"), nodes("s1")
    node["status"]["conditions"][0]["status"] = "False"
    world.store.apply(kinds.NODE, node, world.now)
    before = world.store.cluster.node_infos["s1"].node.changed_at
    node["status"]["conditions"][0]["status"] = "True"
    node["status"]["conditions"].append(
        {"type": "FrequentKubeletRestart", "status": "True", "lastTransitionTime": "2100-01-01T00:00:00Z"}
    )
    world.store.apply(kinds.NODE, node, world.now + 1)
    assert world.store.recovered_at["s1"] == world.now + 1
    assert world.store.cluster.node_infos["s1"].node.changed_at == before
