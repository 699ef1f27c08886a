"""Which pods are ours to place."""

from collections.abc import Container

from extender.model.annotations import PLACEMENT, SETTABLE
from extender.model.pods import Shape


def left_alone(shape: Shape, excluded_namespaces: Container[str]) -> str | None:
    """Why Evenkeel neither ranks nodes for these pods nor moves them, or None if it does."""
    if shape.namespace in excluded_namespaces:
        return f"its namespace {shape.namespace} is in EVENKEEL_EXCLUDE_NAMESPACES"
    return annotated(shape, PLACEMENT, "off") if shape.rules.placement == "off" else None


def annotated(shape: Shape, key: str, value: str) -> str:
    """Says that one of the pod's rules has this value, and where that is written."""
    subject = "it" if getattr(shape.own_rules, SETTABLE[key]) else f"its namespace {shape.namespace}"
    return f'{subject} is annotated {key}: "{value}"'
