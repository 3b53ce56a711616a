"""Read an ONNX file into nodes and CPU tensors, and analyse its data flow."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import AttributeProto, numpy_helper
from torch import Tensor

from spoorkit.core.errors import SpoorkitError
from spoorkit.models.engines.base import UnsupportedGraphError

INPUT_NAME = "image"
MATRIX_OPERATORS = frozenset({"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"})
"""The operators that gain from fp16."""
_STANDARD_DOMAINS = "", "ai.onnx"


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    inputs: Sequence[str]
    """An omitted optional input has the empty name."""
    outputs: Sequence[str]
    attributes: dict[str, Any]
    """The branches of `If` are lists of nodes."""
    opset: int


class Graph:
    """An ONNX graph whose only input is `image`. Floats of every width are read as float32."""

    def __init__(self, path: Path) -> None:
        try:
            model = onnx.load_model_from_string(path.read_bytes())
        except DecodeError as error:
            raise SpoorkitError(f"{path} is not a valid ONNX file.") from error
        self._opset = max((used.version for used in model.opset_import if used.domain in _STANDARD_DOMAINS), default=0)
        self.constants: dict[str, Tensor] = {}
        self.output_names = [output.name for output in model.graph.output]
        self.nodes = _fuse_silu(list(self._read_nodes(model.graph)), self.output_names)
        self.half_nodes = _find_half_nodes(list(walk_nodes(self.nodes)))
        """The matrix operators that may run in fp16."""

    def _read_nodes(self, graph: onnx.GraphProto) -> Iterator[Node]:
        self.constants.update((tensor.name, _read_tensor(tensor)) for tensor in graph.initializer)
        for node in graph.node:
            attributes = {attribute.name: self._read_attribute(attribute, node.output) for attribute in node.attribute}
            operator = node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
            if operator == "Constant":
                self.constants[node.output[0]] = torch.as_tensor(*attributes.values())
            elif operator == "Identity" and node.input[0] in self.constants:
                self.constants[node.output[0]] = self.constants[node.input[0]]
            else:
                yield Node(operator, list(node.input), list(node.output), attributes, self._opset)

    def _read_attribute(self, attribute: AttributeProto, node_outputs: Sequence[str]) -> Any:
        match onnx.helper.get_attribute_value(attribute):
            case bytes(text):
                return text.decode()
            case onnx.TensorProto() as tensor:
                return _read_tensor(tensor)
            case onnx.GraphProto() as branch:
                aliases = zip(branch.output, node_outputs, strict=False)
                return [
                    *self._read_nodes(branch),
                    *(Node("Identity", [inner.name], [outer], {}, self._opset) for inner, outer in aliases),
                ]
            case value:
                return value


def walk_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    """Yield the nodes in execution order, including those of both branches of each `If`."""
    for node in nodes:
        yield node
        if node.operator == "If":
            yield from walk_nodes([*node.attributes["then_branch"], *node.attributes["else_branch"]])


def _read_tensor(tensor: onnx.TensorProto) -> Tensor:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise UnsupportedGraphError(f"the tensor {tensor.name} is stored in another file")
    array = numpy_helper.to_array(tensor)
    return torch.from_numpy(array.astype(np.float32 if array.dtype.kind == "f" else array.dtype))


def _fuse_silu(nodes: list[Node], output_names: Sequence[str]) -> list[Node]:
    """Replace `x * Sigmoid(x)` with one operator, which reads and writes each activation once."""
    use_counts = Counter([*output_names, *(name for node in walk_nodes(nodes) for name in node.inputs)])
    sigmoids = {node.outputs[0]: node for node in nodes if node.operator == "Sigmoid"}
    replacements: dict[Node, Node | None] = {}
    for node in nodes:
        sigmoid = sigmoids.get(node.inputs[1]) if node.operator == "Mul" else None
        if sigmoid and sigmoid.inputs[0] == node.inputs[0] and use_counts[node.inputs[1]] == 1:
            replacements |= {sigmoid: None, node: Node("Swish", sigmoid.inputs, node.outputs, {}, node.opset)}
    return [kept for node in nodes if (kept := replacements.get(node, node))]


def _find_half_nodes(nodes: Sequence[Node]) -> set[Node]:
    """Find the matrix operators that feed another one.

    The last layers stay in fp32, since fp16 would round a coordinate above 1,024 to a whole pixel.
    """
    feeding_matrix: set[str] = set()
    half_nodes: set[Node] = set()
    for node in reversed(nodes):
        is_matrix, feeds_matrix = node.operator in MATRIX_OPERATORS, not feeding_matrix.isdisjoint(node.outputs)
        if is_matrix and feeds_matrix:
            half_nodes.add(node)
        if (is_matrix or feeds_matrix) and node.operator != "Shape":
            feeding_matrix.update(filter(None, node.inputs))
    return half_nodes
