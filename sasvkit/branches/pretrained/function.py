"""The user's own Python function as a branch: 16 kHz samples in, and an embedding or a score out."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sasvkit.base import user_code
from sasvkit.base.config_file import RECIPE_FOLDERS
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import ImportRequest, Task
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.base import CM_WINDOW, RATE, RECORD, Inspection, PretrainedBranch, probe_signal
from sasvkit.branches.pretrained.sources import ModelSource
from sasvkit.branches.pretrained.trust import is_trusted, trust
from sasvkit.branches.pretrained.windowed import Outputs, WindowModel
from sasvkit.branches.probes import probes_agree
from sasvkit.scoring.pooling import unit

SPEAKER_WINDOW = 60 * RATE


class FunctionModel(WindowModel):
    shortest = RATE // 2

    def __init__(self, name: str, function: Callable[[np.ndarray], Any], task: Task) -> None:
        self.name = name
        self.function = function
        self.task = task
        self._lock = threading.Lock()  # research code is seldom safe across threads

    def values(self, samples: np.ndarray) -> np.ndarray:
        """What the function gives for one window: a unit embedding (E,), or a CM's score (1,)."""
        with self._lock, user_code.users_code(self.name):
            result = self.function(samples.copy())
            if hasattr(result, "detach"):  # a torch tensor, perhaps on a GPU
                result = result.detach().float().cpu().numpy()
        is_one_array = result is not None and not isinstance(result, str | dict | bool | np.bool_)
        try:
            values = np.asarray(result, np.float32).squeeze() if is_one_array else None
        except ValueError, TypeError, RuntimeError:
            values = None
        if values is None or values.ndim != (0 if self.task == "cm" else 1):
            found = f"a {type(result).__name__}" if values is None else f"the shape {np.shape(result)}"
            wanted = "one number, a logit that is higher for genuine speech" if self.task == "cm" else "one embedding"
            raise SasvkitError(f"{self.name} returns {found}; for the task {self.task}, return {wanted}.")
        return values[None] if self.task == "cm" else unit(values)

    def __call__(self, windows: np.ndarray) -> Outputs:
        values = np.stack([self.values(window) for window in windows])
        if self.task == "cm":
            return np.ones_like(values), values[:, 0]
        return values, np.zeros(len(values))


class FunctionBranch(PretrainedBranch):
    """The weights that a function loads cannot be seen, so its output for a fixed signal stands for them."""

    KIND = "function"
    COPIES_FILES = False  # a pack carries no code

    @classmethod
    def takes(cls, source: ModelSource) -> bool:
        return source.path is None

    @classmethod
    def inspect(cls, source: ModelSource, request: ImportRequest, task: Task | None) -> Inspection:
        if task not in ("asv", "cm"):
            raise SasvkitError(f"say what {source.name} returns: --task asv for an embedding, --task cm for a score.")
        module = source.name.rpartition(":")[0]
        file = user_code.module_file(module, last_places=RECIPE_FOLDERS)
        folder = user_code.search_folder(module, file)
        return Inspection(task, CM_WINDOW if task == "cm" else SPEAKER_WINDOW, folder, [str(file.relative_to(folder))])

    @cached_property
    def _model(self) -> FunctionModel:
        source = self.record.source
        function = user_code.load(source, self.record.origin, RECIPE_FOLDERS)
        if not callable(function):
            raise SasvkitError(f"{source} is no function; name one that takes an array of samples.")
        return FunctionModel(source, function, self.task)

    def _probe(self) -> np.ndarray:
        return self._model.values(probe_signal(2.0))

    def try_out(self, options: ModelOptions) -> None:
        first, second, shorter = self._probe(), self._probe(), self._model.values(probe_signal(1.3))
        source = self.record.source
        if not np.isfinite(first).all() or (self.task == "asv" and not first.any()):
            raise SasvkitError(f"{source} gives NaN or only zeros; mend the function.")
        if shorter.shape != first.shape:
            raise SasvkitError(f"{source} gives more values for longer audio; pool them over time into one embedding.")
        if not probes_agree(first, second):
            raise SasvkitError(f"{source} gives other values each time for the same audio; call .eval() on its model.")
        self.record.probe = first.round(4).tolist()
        self.record.write(self.folder / RECORD)

    def adopt(self) -> None:
        trust(self.folder / RECORD)

    def _may_run(self, options: ModelOptions) -> bool:
        return options.allow_code or is_trusted(self.folder / RECORD)

    @cached_property
    def _has_its_weights(self) -> bool:
        return probes_agree(np.array(self.record.probe, np.float32), self._probe())

    def require_current(self, options: ModelOptions) -> None:
        super().require_current(options)
        if self._may_run(options) and not self._has_its_weights:
            raise SasvkitError(
                f"{self.record.source} has changed since the branch {self.folder} was made of it, so its scores, "
                f"thresholds and enrolments are stale; restore its weights, or {self._import_again}."
            )

    def load_model(self, options: ModelOptions) -> WindowModel:
        if not self._may_run(options):
            raise SasvkitError(
                f"the branch {self.folder} runs the Python code {self.record.source}, and was not imported by you in "
                "this place. If you trust that code, add --allow-code (in Python, allow_code=True)."
            )
        return self._model
