"""The operator table against ONNX's own conformance cases, each run as a batch."""

import importlib
import pkgutil
import re

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from onnx.backend.test.case import node as conformance

from spoorkit.models.engines.base import UnsupportedGraphError
from spoorkit.models.engines.gpu.graph import Graph
from spoorkit.models.engines.gpu.operators import OPERATORS
from spoorkit.models.engines.gpu.program import Plan, Program

DTYPES = np.float32, np.float64, np.int64, np.int32, np.bool_
MODULES = {
    module.name.replace("_", "").removesuffix("op"): module.name
    for module in pkgutil.iter_modules(conformance.__path__)
}
STATIC_OPERATORS = "ConstantOfShape", "Range"
MULTIPLE_OUTPUT_OPERATORS = "Split", "TopK"
DEGENERATE_CASES = re.compile("empty_set|negative_pad")
"""PyTorch raises an error for these."""


def load_cases(operator):
    """Importing a module registers its cases. `collect_testcases` would import them all, which is far slower."""
    importlib.import_module(f"{conformance.__name__}.{MODULES[operator.lower()]}")
    for case in conformance._NodeTestCases:
        if [node.op_type for node in case.model.graph.node] == [operator] and not DEGENERATE_CASES.search(case.name):
            inputs, outputs = (
                [numpy_helper.to_array(one) if isinstance(one, onnx.TensorProto) else one for one in values]
                for values in case.data_sets[0]
            )
            if all(getattr(array, "dtype", None) in DTYPES for array in [*inputs, *outputs]):
                yield case, inputs, outputs


def run_case(model, inputs, path):
    """Return the outputs for the second item of a batch. Only the first input is batched."""
    graph = model.graph
    graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), value.name) for value, array in zip(graph.input, inputs, strict=True)
    )
    if graph.node[0].op_type not in STATIC_OPERATORS:
        graph.node[0].input[0] = "image"
    if graph.node[0].op_type not in MULTIPLE_OUTPUT_OPERATORS:
        del graph.output[1:]
    onnx.save(model, path)
    item = torch.tensor(np.asarray(inputs[0]))
    item = item.float() if item.is_floating_point() else item
    plan, batch = (
        Plan(Program(Graph(path), torch.device("cpu"), torch.float32)),
        torch.stack([torch.ones_like(item), item]),
    )
    plan(batch[:1])  # so that the result comes from replayed steps
    return [values[1].numpy() for values in plan(batch).values()]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("operator", OPERATORS)
def test_operator_conforms_or_refuses(operator, tmp_path):
    passed_count = 0
    for case, inputs, expected_outputs in load_cases(operator):
        try:
            outputs = run_case(case.model, inputs, tmp_path / "case.onnx")
        except UnsupportedGraphError:
            continue
        for actual, expected in zip(outputs, expected_outputs, strict=False):
            assert actual.shape == expected.shape, case.name
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5, err_msg=case.name)
        passed_count += 1
    assert passed_count
