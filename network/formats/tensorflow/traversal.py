"""Walks over TensorFlow nodes: their running order, and what depends on what."""

from collections import defaultdict
from collections.abc import Iterable

from yolo2dpu.network.formats.tensorflow.nodes import Node, Nodes


def in_running_order(nodes: Nodes) -> list[Node]:
    """Sort the nodes topologically, depth first. An order that already works is kept, and a loop is cut anywhere."""
    ordered = []
    seen = set()
    stack = [(name, False) for name in reversed(nodes)]
    while stack:
        name, sources_are_done = stack.pop()
        if sources_are_done:
            ordered.append(nodes[name])
        elif name not in seen and name in nodes:
            seen.add(name)
            stack.append((name, True))
            stack += [(source, False) for source in reversed(nodes[name].sources)]
    return ordered


def downstream(nodes: Nodes, starts: Iterable[str]) -> list[Node]:
    """The nodes that depend on the values of `starts`, and not just on their shapes. `nodes` is in running order."""
    reached = set(starts)
    found = []
    for node in nodes.values():
        if node.op != "Shape" and not reached.isdisjoint(node.sources):
            reached.add(node.name)
            found.append(node)
    return found


def upstream(nodes: Nodes, targets: Iterable[str], stop: str = "") -> set[str]:
    """The names of `targets` and of the nodes whose values they need, back to `stop`. `nodes` is in running order."""
    needed = set(targets)
    for node in reversed(nodes.values()):
        if node.name in needed and node.name != stop and node.op != "Shape":
            needed.update(node.sources)
    return needed


def subgraph(nodes: Nodes, targets: Iterable[str]) -> Nodes:
    """The nodes that must run to compute `targets`, in the order that they have in `nodes`, which may be any."""
    needed = set()
    pending = list(targets)
    while pending:
        name = pending.pop()
        if name not in needed:
            needed.add(name)
            pending += nodes[name].sources
    return Nodes(node for node in nodes.values() if node.name in needed)


def consumers_among(nodes: Iterable[Node]) -> defaultdict[str, list[Node]]:
    """For each node's name, those of `nodes` that read it."""
    consumers = defaultdict(list)
    for node in nodes:
        for name in set(node.sources):
            consumers[name].append(node)
    return consumers
