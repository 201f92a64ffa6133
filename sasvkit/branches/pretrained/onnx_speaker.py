"""Speaker models in ONNX that read Kaldi filterbanks, as WeSpeaker's and 3D-Speaker's do. They need no torch."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.base.parallel import compute_threads
from sasvkit.base.records import ImportRequest, Task
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.base import RATE, Inspection, PretrainedBranch
from sasvkit.branches.pretrained.sources import ModelSource
from sasvkit.branches.pretrained.windowed import GPU_BATCH, Outputs, WindowModel

MEL_BINS = 80
WINDOW = 60 * RATE  # these models read a whole utterance; longer audio is cut only to bound the memory
EMBEDDING_NAMES = ("embs", "embedding")


@dataclass(frozen=True)
class Frontend:
    """Kaldi's filterbanks of 25 ms every 10 ms, without dither, less their mean over time."""

    sample_scale: float
    window_type: str

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """(S,) → (F, 80)."""
        import kaldi_native_fbank

        options = kaldi_native_fbank.FbankOptions()
        options.frame_opts.dither = 0
        options.frame_opts.window_type = self.window_type
        options.mel_opts.num_bins = MEL_BINS
        computer = kaldi_native_fbank.OnlineFbank(options)
        computer.accept_waveform(RATE, (samples * self.sample_scale).tolist())
        computer.input_finished()
        frames = np.array([computer.get_frame(number) for number in range(computer.num_frames_ready)], np.float32)
        return frames - frames.mean(axis=0)


FRONTENDS = {
    "wespeaker": Frontend(sample_scale=32768, window_type="hamming"),
    "3d-speaker": Frontend(sample_scale=1, window_type="povey"),
}


def _choose_frontend(name: str, metadata: dict[str, str], given: str | None) -> str:
    """A wrong front end gives plausible but worse scores, so it is never guessed."""
    choices = " or ".join(f"--frontend {known}" for known in FRONTENDS)
    stated = metadata.get("framework", "").strip().lower()
    if metadata.get("sample_rate", str(RATE)) != str(RATE):
        raise SasvkitError(f"{name} is for audio at {metadata['sample_rate']} Hz; use a model for {RATE} Hz.")
    if given is not None and given not in FRONTENDS:
        raise SasvkitError(f"unknown front end '{given}'; give {choices}.")
    if given and stated in FRONTENDS and given != stated:
        raise SasvkitError(f"{name} says that its front end is {stated}, not {given}; leave out --frontend.")
    chosen = given or stated
    if chosen not in FRONTENDS:
        says = f"is from {stated}, whose front end sasvkit lacks" if stated else "does not say which front end it needs"
        raise SasvkitError(f"{name} {says}; if it is from one of these toolkits, give {choices}.")
    unit_samples = str(int(FRONTENDS[chosen].sample_scale == 1))
    other_scale = metadata.get("normalize_samples", unit_samples) != unit_samples
    other_norm = metadata.get("feature_normalize_type", "") not in ("", "global-mean")
    if other_scale or other_norm:
        raise SasvkitError(
            f"{name} asks for other scaling than the front end {chosen} has; wrap it in a function (module:function)."
        )
    return chosen


def _check_input(name: str, graph: Any) -> None:
    weights = {tensor.name for tensor in graph.initializer}
    shapes = []
    for entry in graph.input:
        if entry.name not in weights:
            shapes.append([size.dim_value or None for size in entry.type.tensor_type.shape.dim])  # None is any size
    if len(shapes) == 1 and len(shapes[0]) == 3:
        batch, frames, bins = shapes[0]
        if batch in (None, 1) and frames is None and bins in (None, MEL_BINS):
            return
    found = " and ".join(f"({', '.join(str(size or 'any') for size in shape)})" for shape in shapes) or "nothing"
    raise SasvkitError(
        f"{name} takes {found}, not filterbanks of the shape (batch, any number of frames, {MEL_BINS}); "
        "export it so, or wrap it in a function (module:function)."
    )


def _external_files(path: Path, graph: Any) -> list[str]:
    """The files beside a model in which it keeps its weights."""
    entries = [entry for tensor in graph.initializer for entry in tensor.external_data]
    names = sorted({entry.value for entry in entries if entry.key == "location"})
    for name in names:
        if os.path.isabs(name) or ".." in Path(name).parts or not (path.parent / name).is_file():
            raise SasvkitError(f"{path} keeps its weights in {name}, which is not beside it; copy that file too.")
    return names


def _providers(device: str) -> list[Any]:
    import onnxruntime

    kind, _, number = device.partition(":")
    if kind != "cpu" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        gpu = {
            "device_id": int(number or os.environ.get("LOCAL_RANK", "0")),
            "use_tf32": 0,  # so that scores are the CPU's
            "cudnn_conv_algo_search": "HEURISTIC",  # or every new length would start a search
        }
        onnxruntime.preload_dlls()  # finds the CUDA libraries that pip has installed
        return [("CUDAExecutionProvider", gpu), "CPUExecutionProvider"]
    if kind == "cuda":
        log("This ONNX Runtime has no GPU support, so the ONNX model runs on the CPU; onnxruntime-gpu has it.")
    return ["CPUExecutionProvider"]


class OnnxSpeakerModel(WindowModel):
    """On a CPU, a list runs one recording on each core, which is faster than sharing each among the cores."""

    shortest = RATE // 4

    def __init__(self, path: Path, frontend: Frontend, device: str) -> None:
        self.path = path
        self.frontend = frontend
        self._providers = _providers(device)
        self.threads = compute_threads()
        if len(self._providers) > 1 and not isinstance(self._one_core.get_inputs()[0].shape[0], int):
            self.batch_size = GPU_BATCH

    def _session(self, threads: int) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # its errors come as exceptions too
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle threads hold up other branches
        try:
            return onnxruntime.InferenceSession(self.path, options, providers=self._providers)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise SasvkitError(f"ONNX Runtime cannot load {self.path.name} ({shorten(str(error))}).") from None

    @cached_property
    def _one_core(self) -> Any:
        return self._session(1)

    @cached_property
    def _all_cores(self) -> Any:
        on_one_core = self.threads == 1 or len(self._providers) > 1
        return self._one_core if on_one_core else self._session(self.threads)

    def _embed(self, session: Any, windows: np.ndarray) -> Outputs:
        features = np.stack([self.frontend(window) for window in windows])
        names = [output.name for output in session.get_outputs()]
        wanted = [name for name in names if name in EMBEDDING_NAMES] or names
        if len(wanted) != 1:
            raise SasvkitError(f"{self.path.name} has the outputs {', '.join(names)}; export only the embedding.")
        try:
            [embeddings] = session.run(wanted, {session.get_inputs()[0].name: features})
        except Exception as error:
            raise SasvkitError(
                f"{self.path.name} fails on filterbanks of the shape {features.shape} ({shorten(str(error))}); "
                "export it for any number of frames."
            ) from None
        if embeddings.ndim != 2 or len(embeddings) != len(windows) or embeddings.shape[1] < 3:
            raise SasvkitError(
                f"{self.path.name} gives the shape {embeddings.shape}, not (batch, embedding); use a speaker model."
            )
        return embeddings, np.zeros(len(windows))

    def __call__(self, windows: np.ndarray) -> Outputs:
        return self._embed(self._one_core, windows)

    def alone(self, windows: np.ndarray) -> Outputs:
        return self._embed(self._all_cores, windows)


class OnnxSpeakerBranch(PretrainedBranch):
    KIND = "onnx"

    @classmethod
    def takes(cls, source: ModelSource) -> bool:
        return source.path is not None and source.path.suffix.lower() == ".onnx"

    @classmethod
    def inspect(cls, source: ModelSource, request: ImportRequest, task: Task | None) -> Inspection:
        import onnx
        from google.protobuf.message import DecodeError

        assert source.path is not None
        try:
            model = onnx.load(source.path, format="protobuf", load_external_data=False)
        except DecodeError:
            model = None
        if model is None or not model.graph.node:
            raise SasvkitError(f"{source.name} is damaged or is no ONNX model; download it again.")
        _check_input(source.name, model.graph)
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        frontend = _choose_frontend(source.name, metadata, request.frontend)
        files = [source.path.name, *_external_files(source.path, model.graph)]
        return Inspection("asv", WINDOW, source.path.parent, files, frontend=frontend)

    def load_model(self, options: ModelOptions) -> WindowModel:
        return OnnxSpeakerModel(self.model_path, FRONTENDS[self.record.frontend or ""], options.device)
