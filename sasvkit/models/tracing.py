"""Traces a function of tensors into an ONNX graph, and turns its large matrix products into int8 ones."""

import contextlib
import io
import logging
import math
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from sasvkit.base.errors import shorten
from sasvkit.base.storage import replacing

# Traced and direct outputs may differ by this share of their size. Rounding stays far below it.
TOLERANCE = 0.01


class UntraceableError(Exception):
    """The function does something that a graph cannot."""


class _Traced(nn.Module):
    def __init__(self, function: Callable[..., Any], owner: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.owner = owner

    def forward(self, inputs: list[Tensor]) -> Any:
        return self.function(*inputs)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser give advice that is meant for their own users."""
    disabled_before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled_before)


def _export(module: _Traced, examples: Sequence[Tensor], open_axis: int | None) -> Any:
    """Models from elsewhere may do anything, so a graph counts only if it gives the function's own results."""
    axes = None if open_axis is None else [[{open_axis: torch.export.Dim.DYNAMIC}]]
    try:
        program = torch.onnx.export(module, (list(examples),), dynamic_shapes=axes, verbose=False)
        assert program is not None
        found = program(list(examples))
    except MemoryError:
        raise
    except Exception as error:  # these share no other base
        cause = error.__cause__ or error
        raise UntraceableError(shorten(str(cause).strip().partition("\n")[0])) from None
    program.release()
    for own, expected in zip(found, module(list(examples)), strict=True):
        if own.shape != expected.shape or not (own - expected).norm() <= TOLERANCE * max(expected.norm(), 1):
            raise UntraceableError("its graph gives other values than it does")
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _quantise(model: Any, fewest_weights: float, path: Path) -> None:
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in sizes]
    chosen = [node.name for node in products if sizes[node.input[1]] >= fewest_weights]
    if not chosen:
        onnx.save(model, path, format="protobuf")
        return
    with tempfile.TemporaryDirectory(prefix="sasvkit-") as scratch:
        exact = Path(scratch) / "exact.onnx"
        onnx.save(model, exact)
        # Seven-bit weights cannot saturate the fast kernels of CPUs without VNNI; the safe kernels are half as fast.
        quantize_dynamic(exact, path, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=chosen)


@torch.no_grad()
def trace(
    function: Callable[..., Sequence[Tensor]],
    owner: nn.Module,
    examples: Sequence[Tensor],
    path: Path,
    int8_from: float = math.inf,
    open_axis: int | None = None,
) -> None:
    """`owner` holds the function's weights. Matrices of at least `int8_from` weights are quantised.

    The graph takes the shapes of `examples`, except along the `open_axis` of a single one.
    """
    with _quiet(), replacing(path) as temporary:
        _quantise(_export(_Traced(function, owner).eval(), examples, open_axis), int8_from, temporary)
