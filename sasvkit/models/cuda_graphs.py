"""CUDA graphs. A few windows keep a GPU busy for less time than Python needs to launch their thousands of kernels.

A graph records those launches once, for inputs of one shape, and replays them with a single call.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

# A recording fails if another begins meanwhile, and a replay's buffers serve one call at a time.
_ONE_AT_A_TIME = threading.Lock()


@dataclass
class _Recording[Outputs]:
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    outputs: Outputs


class Replayer[Outputs]:
    """Runs `function(inputs, variant)` without gradients, and records each shape and variant that comes again."""

    def __init__(self, function: Callable[[Tensor, Any], Outputs]) -> None:
        self._function = function
        self._recordings: dict[Hashable, _Recording[Outputs] | None] = {}
        self._memory = torch.cuda.graph_pool_handle()  # they can share it, since their outputs are copied at once

    def _record(self, inputs: Tensor, variant: Hashable) -> _Recording[Outputs]:
        graph, own_inputs = torch.cuda.CUDAGraph(), inputs.clone()
        self._function(own_inputs, variant)  # libraries set themselves up for each thread, which cannot be recorded
        with torch.cuda.graph(graph, self._memory, capture_error_mode="thread_local"):
            outputs = self._function(own_inputs, variant)
        return _Recording(graph, own_inputs, outputs)

    def __call__(self, inputs: Tensor, variant: Hashable) -> Outputs:
        key = inputs.shape, variant
        with _ONE_AT_A_TIME, torch.cuda.device(inputs.device):
            if key not in self._recordings:  # a single call would not repay the recording
                self._recordings[key] = None
                return self._function(inputs, variant)
            recording = self._recordings[key] = self._recordings[key] or self._record(inputs, variant)
            recording.inputs.copy_(inputs)
            recording.graph.replay()
            return tree_map_only(Tensor, Tensor.clone, recording.outputs)
