"""Runs the graphs of an export in ONNX Runtime."""

from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.parallel import compute_threads


class Graph:
    """Several threads may call it at once."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = compute_threads()
        options.log_severity_level = 4  # its errors come as exceptions too
        options.enable_cpu_mem_arena = False  # each layer would keep an arena of its own
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle layers' threads hold the cores
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception:  # ONNX Runtime's errors share no other base
            raise SasvkitError(f"{path} is damaged; delete it and run `sasvkit export` again.") from None
        self._names = [entry.name for entry in self._session.get_inputs()]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, dict(zip(self._names, inputs)))
