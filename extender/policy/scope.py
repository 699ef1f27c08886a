"""Which pods are ours to place."""

from collections.abc import Container

from extender.model.pods import Shape


def left_alone(shape: Shape, excluded_namespaces: Container[str]) -> str | None:
    if shape.namespace in excluded_namespaces:
        return f"its namespace {shape.namespace} is in EVENKEEL_EXCLUDE_NAMESPACES"
    return None if shape.rules.placement else 'it is annotated evenkeel/placement: "off"'
