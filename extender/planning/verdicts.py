"""What the planner decides about a pod."""

from enum import StrEnum
from typing import NamedTuple

from extender.model.pods import Pod
from extender.state.nodes import NodeGroup


class Motive(StrEnum):
    """Why a pod moves, most urgent first."""

    CONSTRAINT = "constraint"
    HEALTH = "health"
    FLOOR = "floor"
    SAFETY = "safety"
    PREFERENCE = "preference"
    POOL = "pool"
    SPREAD = "spread"


class Block(StrEnum):
    """Why a pod stays. These are the `reason` label of `evenkeel_blocked_pods`."""

    NOT_OURS = "not-ours"
    NOT_RECREATED = "not-recreated"
    PROTECTED = "protected"
    OPT_IN = "opt-in"
    FIT_UNKNOWN = "fit-unknown"
    NO_FIT = "no-fit"
    NO_GAIN = "no-gain"
    GATHERS = "gathers"
    SINGLE_REPLICA = "single-replica"
    NO_SURGE = "no-surge"
    ROLLOUT = "rollout"
    NOT_READY = "not-ready"
    BUDGET = "disruption-budget"
    REFUSED = "refused"
    BACK_OFF = "back-off"
    MOVE_LIMIT = "move-limit"
    EMPTYING = "emptying"
    TERMINATING = "terminating"
    PENDING = "pending"
    AVOIDS_SPOT = "avoids-spot"
    SUSPECT_NODE = "suspect-node"


class Move(NamedTuple):
    pod: Pod
    target: str
    motive: Motive
    reason: str
    surge: bool
    replacement: Pod  # As we expect it, on the target.
    saving: int  # In cost.
    empties: bool  # It leaves an on-demand node for a cheaper pool.


class Stay(NamedTuple):
    pod: Pod
    block: Block
    reason: str
    # Other moves can change this verdict only by freeing room in these groups. None: in other ways too.
    depends_on: frozenset[NodeGroup] | None = None


Refusal = tuple[Block, str]
