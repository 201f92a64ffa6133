"""The warm-up cache: the backbone's layer outputs without prompts, computed once and shared by all branches.

A branch that starts from another keeps that one's prompts and tuned weights in the warm-up, so it has entries apart.
"""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sasvkit.audio.signals import Signals
from sasvkit.audio.windows import Windowing
from sasvkit.base.console import progress
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.meter import timed
from sasvkit.base.parallel import Shard, prefetch, reading_threads
from sasvkit.base.records import FORMAT_VERSION
from sasvkit.base.storage import digest, locked, replacing, require_space
from sasvkit.kaldi.datadir import DataDir
from sasvkit.models.backbone import Backbone, UnpromptedPass
from sasvkit.models.front_end import batch_windows
from sasvkit.models.inference import inference_batch_size
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime

BYTES_PER_VALUE = 2


def _unprompted_layers(unprompted: UnpromptedPass) -> Iterable[Tensor]:
    return map(unprompted.output, range(unprompted.backbone.info.depth))


@torch.no_grad()
def _under_prompts(
    network: BranchNetwork, backbone: Backbone, runtime: Runtime
) -> Callable[[UnpromptedPass], Iterable[Tensor]]:
    with runtime.autocast():
        prompts = network.eval().prepare_prompts(backbone)
    return lambda unprompted: network.layer_outputs(unprompted, prompts)


class LayerCache:
    """One window of each utterance, as an fp16 array (N, T, D) in a file that is named after its audio's signature."""

    def __init__(
        self,
        root: Path,
        backbone: Backbone,
        windowing: Windowing,
        runtime: Runtime,
        variant: str = "",
        prompted: BranchNetwork | None = None,
    ) -> None:
        """The layers run under the prompts of `prompted`, if any. `variant` names those and any tuned weights."""
        self.backbone = backbone
        self.windowing = windowing
        self.runtime = runtime
        self.batch_size = inference_batch_size(windowing, runtime)
        self._layers = _unprompted_layers if prompted is None else _under_prompts(prompted, backbone, runtime)
        info = backbone.info
        name = digest(FORMAT_VERSION, info.fingerprints, windowing.samples, runtime.precision)
        name = digest(name, variant) if variant else name
        self.folder = root / (name if windowing.max_pause is None else f"{name}-{windowing.max_pause}")
        backbone_frames = windowing.frames // 2
        self.entry_bytes = info.depth * backbone_frames * info.width * BYTES_PER_VALUE

    @torch.no_grad()
    def _compute(self, windows: list[np.ndarray]) -> np.ndarray:
        """The entries (B, N, T, D) of a batch of windows."""
        features = batch_windows(self.windowing, windows).features(self.runtime.device)
        with self.runtime.autocast():
            layers = [layer.half() for layer in self._layers(UnpromptedPass(self.backbone, features))]
        return torch.stack(layers, dim=1).cpu().numpy()

    def _write_entries(self, data: DataDir, paths: dict[int, Path], speed: float) -> dict[str, str]:
        """Write each row's entry to its path. Return the ids of the unusable utterances, with the reasons."""
        signals = Signals(data, np.array(list(paths), int), self.windowing.waveform, self.windowing.max_pause, speed)
        unusable: dict[str, str] = {}

        def read_window(row: int) -> tuple[int, np.ndarray] | None:
            name = data[row].id
            try:
                signal = signals(row)
            except AudioError as error:
                unusable[name] = str(error)
                return None
            rng = np.random.default_rng(list(name.encode()))  # the same window, whichever branch or rank asks
            return row, self.windowing.random(signal, rng).copy()  # a view would keep the whole recording alive

        windows = filter(None, prefetch(read_window, paths, reading_threads()))
        with progress(f"Caching layers of {data.path}", len(paths)) as advance, timed("caching", len(paths)):
            while batch := dict(islice(windows, self.batch_size)):
                entries = self._compute(list(batch.values()))
                for row, entry in zip(batch, entries):
                    with replacing(paths[row]) as temporary, temporary.open("wb") as file:
                        np.save(file, entry)
                advance(len(batch))
        signals.report()
        return unusable

    def paths(self, data: DataDir, rows: np.ndarray, speed: float = 1.0) -> dict[int, Path]:
        """Each row's file, whether or not it has been made."""
        signatures = data.signatures(rows).tolist()
        ending = ".npy" if speed == 1 else f"-{speed}.npy"
        return {row: self.folder / f"{signature:016x}{ending}" for row, signature in zip(rows.tolist(), signatures)}

    def fill(
        self, data: DataDir, rows: np.ndarray, shard: Shard, speed: float = 1.0
    ) -> tuple[dict[int, Path], dict[str, str]]:
        """Compute this shard's missing entries. Return every row's file, and why some could not be made."""
        paths = self.paths(data, rows, speed)
        with locked(self.folder, shard.name):
            missing = {row: paths[row] for row in rows[shard.share].tolist() if not paths[row].is_file()}
            needed_bytes = len(missing) * shard.count * self.entry_bytes
            require_space(self.folder, needed_bytes, "lower training.warmup.cache_gb or set runtime.cache_dir")
            return paths, self._write_entries(data, missing, speed)


def read_entry(path: Path) -> np.ndarray:
    """(N, T, D), mapped from the file."""
    try:
        return np.load(path, mmap_mode="r")
    except ValueError, EOFError:
        raise SasvkitError(f"{path} in the warm-up cache is damaged; delete it and run the command again.") from None
