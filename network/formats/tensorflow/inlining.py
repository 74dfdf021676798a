"""From a GraphDef to a flat list of nodes, with the function calls of TensorFlow 2 inlined."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from yolo2dpu.common import limits
from yolo2dpu.network.formats.tensorflow.guards import MOST_NODES
from yolo2dpu.network.formats.tensorflow.nodes import Message, Node, Nodes, from_proto, output_reference

_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
_LONGEST_NAME = 1_000  # each call adds a scope, so this also ends a function that calls itself


def inlined_nodes(graph_def: Message) -> Nodes:
    """The nodes of a GraphDef, with each function call replaced by the function's body."""
    library = {function.signature.name: function for function in graph_def.library.function}

    @cache
    def body_of(function_name: str) -> list[Node]:
        """A function's nodes, decoded once however often it is called."""
        return [from_proto(node) for node in library[function_name].node_def]

    nodes = Nodes()
    pending = [from_proto(node) for node in reversed(graph_def.node)]
    while pending:
        node = pending.pop()
        if node.op in _CALLS:
            limits.enforce(len(node.name), _LONGEST_NAME, "characters in a nested call's name", "Export it again.")
            function_name = node.attributes["f"]
            inlined = list(_inlined_call(node, library[function_name], body_of(function_name)))
            pending += reversed(inlined)
        else:
            nodes.add(node)
        limits.enforce(len(nodes) + len(pending), MOST_NODES, "nodes", "Export the inference graph alone.")
    return nodes


def _inlined_call(call: Node, function: Message, body: list[Node]) -> Iterator[Node]:
    """The nodes that replace a call: the function's body in the call's scope, then an IdentityN of its results."""
    parameters = [parameter.name for parameter in function.signature.input_arg]
    arguments = dict(zip(parameters, call.inputs, strict=True))

    def in_caller(reference: str) -> str:
        """Translate a reference inside the function, a parameter or `node:output_name:index`, to the caller's graph."""
        if reference in arguments:
            return arguments[reference]
        name, output_name, index = [*reference.split(":"), "0"][:3]  # `from_proto` has dropped an index of 0
        port = 1 if output_name == "output_true" else index  # that is the second output of a Switch
        return output_reference(f"{call.name}/{name}", port)

    for node in body:
        yield replace(node, name=f"{call.name}/{node.name}", inputs=tuple(map(in_caller, node.inputs)))
    results = [in_caller(function.ret[result.name]) for result in function.signature.output_arg]
    yield Node(call.name, "IdentityN", tuple(results))
