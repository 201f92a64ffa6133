"""Every record that sasvkit stores, typed and versioned.

A record is a JSON file, or the header of a safetensors file. Fields that were added within a format version have
defaults, so that older files still open. A change that defaults cannot express raises FORMAT_VERSION and adds a
function to MIGRATIONS.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import write_bytes, write_text

FORMAT_VERSION = 1
# Version → the function that turns a record's fields of that version into the next one's. It gets the class's name.
MIGRATIONS: dict[int, Callable[[str, dict[str, Any]], dict[str, Any]]] = {}
_HEADER_KEY = "sasvkit"

Task = Literal["asv", "cm", "sasv"]
Pointer = tuple[str, str]  # a path relative to the experiment, and the same path as an absolute one


class Fields(BaseModel):
    """A part of a record. An alias is the field's name on disk."""

    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Record(Fields):
    def _text(self, indent: int | None = None) -> str:
        return json.dumps({**self.model_dump(), "version": FORMAT_VERSION}, indent=indent, sort_keys=True)

    @classmethod
    def _parse(cls, text: str | bytes, path: Path) -> Self:
        damaged = f"{path} is damaged or was not written by sasvkit"
        try:
            fields = json.loads(text)
            version = int(fields["version"])
        except ValueError, KeyError, TypeError:
            raise SasvkitError(f"{damaged}; restore or delete it.") from None
        if version > FORMAT_VERSION:
            raise SasvkitError(
                f"{path} has format version {version}, newer than this sasvkit's {FORMAT_VERSION}; upgrade sasvkit."
            )
        for older in sorted(MIGRATIONS):
            if older >= version:
                fields = MIGRATIONS[older](cls.__name__, fields)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise SasvkitError(f"{damaged} (`{field}` is missing or wrong); restore or delete it.") from None

    def write(self, path: Path) -> None:
        write_text(path, self._text(indent=1) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if there is no such file."""
        return cls._parse(path.read_bytes(), path) if path.is_file() else None

    @classmethod
    def require(cls, path: Path) -> Self:
        """The record in a file that must exist."""
        return cls._parse(path.read_bytes(), path)

    def write_with_arrays(self, path: Path, arrays: Mapping[str, np.ndarray]) -> None:
        from safetensors.numpy import save

        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        write_bytes(path, save(contiguous, metadata={_HEADER_KEY: self._text()}))

    @classmethod
    def read_with_arrays(cls, path: Path, load_arrays: bool = True) -> tuple[Self, dict[str, np.ndarray]]:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(path, framework="numpy") as file:
                header = file.metadata() or {}
                record = cls._parse(header.get(_HEADER_KEY, ""), path)
                names = file.keys() if load_arrays else []
                return record, {name: file.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise SasvkitError(f"{path} is damaged ({error}); restore or delete it.") from None

    @classmethod
    def read_header(cls, path: Path) -> Self:
        """The record of a safetensors file, without its arrays."""
        return cls.read_with_arrays(path, load_arrays=False)[0]


# Data directories


class ListsStamp(Record):
    """.lists.json: the digests under which each list counts as sasvkit's own, and may be replaced."""

    digests: dict[str, list[str]] = {}
    origin: str | None = None  # what a set for a CM alone, or one made of other sets, came from


class SplitRecord(Record):
    """.split.json: how a corpus without a protocol was divided. `sets` has every speaker that it ever had."""

    shares: dict[str, float]
    seed: int
    sets: dict[str, str] = {}
    first_shuffled: int = 0  # the number of speakers that the first split chose from


class FeaturesStamp(Record):
    """.feats.json: its presence says that sasvkit wrote feats.scp."""


class FeatureIndex(Record):
    """feats.ark.index: the ark's size. Its arrays are each entry's audio signature and offset."""

    bytes: int


class AugmentRecord(Record):
    """augment.json. `source` is the digest of the original set's audio signatures."""

    source: str
    kind: str
    seed: int


# Trained branches


class BackboneInfo(Fields):
    """`fingerprints` identify the weights: one for the input stage, then one for each loaded layer."""

    source: str
    revision: str | None
    width: int
    waveform: bool
    fingerprints: list[str] = Field(validation_alias="marks", serialization_alias="marks")

    @property
    def depth(self) -> int:
        return len(self.fingerprints) - 1


class EpochResult(Fields):
    """With several dev sets, `dev_eer` and `dev_loss` are weighted means, and `dev_eers` has each set's own EER.

    `step` counts the steps of all phases so far. The head's rate `lr` and the norms, taken before clipping, are means
    over the epoch's steps. `prompt_gradient_norm` is None where no prompts are trained.
    """

    phase: str
    epoch: int
    loss: float
    dev_eer: float
    dev_loss: float
    dev_eers: dict[str, float] = {}
    step: int | None = None
    lr: float | None = None
    gradient_norm: float | None = None
    prompt_gradient_norm: float | None = None
    clips_per_second: float | None = None


class AverageResult(Fields):
    """How the mean of the weights after `epochs` of the last phase does on dev."""

    epochs: list[int]
    dev_eer: float
    dev_loss: float


class Origin(Fields):
    """The branch that a run started from, with all that resuming needs to know once that branch is gone."""

    digest: str
    has_prompts: bool
    tuned_from: int | None


class RunIdentity(Fields):
    """All that decides what training produces. `inputs` has the name and digest of each branch that it reads."""

    config: dict[str, Any] = {}
    lists: str = ""
    inputs: list[tuple[str, str]] = []
    utterances: str | None = None  # the digest of the train and dev ids
    origin: Origin | None = None


class EpochSums(Fields):
    """Sums over the steps of the current epoch."""

    steps: int = 0
    lr: float = 0.0
    gradient_norm: float = 0.0
    prompt_gradient_norm: float = 0.0
    clips: int = 0
    seconds: float = 0.0


class Progress(Fields):
    """How far a run has come. `position` counts the examples of the current epoch that are used up.

    `runners_up` are the next best epochs, where several are to be averaged. `event_sizes` has the length in bytes of
    each TensorBoard file.
    """

    backbone_fingerprints: list[str] = Field(validation_alias="backbone_marks", serialization_alias="backbone_marks")
    phase: int = 0
    epoch: int = 0
    position: int = 0
    step: int = 0
    epoch_loss: float = 0.0
    epoch_steps: int = 0
    epoch_sums: EpochSums = Field(default_factory=EpochSums)
    history: list[EpochResult] = []
    best: EpochResult | None = None
    runners_up: list[EpochResult] = []
    average: AverageResult | None = None
    skipped: dict[str, str] = {}
    event_sizes: dict[str, int] = {}


class CheckpointRecord(Record):
    """The header of checkpoint.safetensors."""

    identity: RunIdentity
    progress: Progress


class ParameterCounts(Fields):
    prompts: int = 0
    head: int = 0
    loss: int = 0
    backbone: int = 0  # of the stages that the branch has tuned

    @property
    def stored(self) -> int:
        """Those that the branch scores with. The loss's serve only training."""
        return self.prompts + self.head + self.backbone


class TrainingPart(Fields):
    name: str
    utterances: int
    spoofed: int
    speakers: int
    weight: float = 1.0


class TrainingData(TrainingPart):
    """The totals over all training sets. If there are several, `parts` describes each. `dev` has weights by name."""

    parts: list[TrainingPart] = []
    dev: dict[str, float] = {}


class TrainedRecord(Record):
    """The header of weights.safetensors. `width` is the number of values in a frame of the head's input.

    `backbone` is the published model. From its stage `tuned_from` on, the branch has weights of its own. `probe` is
    what a user's own head gave for a fixed input.
    """

    task: Task
    backbone: BackboneInfo | None
    width: int
    identity: RunIdentity = Field(default_factory=RunIdentity)
    inputs: list[tuple[str, str]] = []
    parameters: ParameterCounts = Field(default_factory=ParameterCounts)
    history: list[EpochResult] = []
    best: EpochResult | None = None
    layer_weights: dict[str, list[float]] = {}
    data: TrainingData | None = None
    average: AverageResult | None = None
    tuned_from: int | None = None
    probe: list[float] = []


class LossRecord(Record):
    """The header of loss.safetensors. `classes` has the set, the speaker and the speed of each class, in order."""

    classes: list[tuple[str, str, float]]


class SpeedRecord(Record):
    """speed.json: each epoch's speed. It is kept apart from the weights, so that equal runs give equal digests."""

    clips_per_second: list[float | None]


class ExportRecord(Record):
    """A branch's manifest in the export. Its arrays are the prompts. A branch that cannot be traced has no graphs."""

    graphs: list[Annotated[str, Field(pattern=r"^[\w-]+\.onnx$")]]  # in the order in which they run
    waveform: bool = True
    shortest: int = 0  # for a pretrained model, the samples to which a shorter window is repeated


class CommandCost(Record):
    """What one process of a dry run took. Each of its `loops` is a kind of work, a count of items, and seconds."""

    arguments: list[str]
    seconds: float
    loops: list[tuple[str, int, float]]
    peak_bytes: int
    peak_gpu_bytes: int


# Imported branches


class StoredListsRecord(Record):
    """imported.json. `files` are the names of the arks and score lists that were imported."""

    task: Task
    files: list[str]
    columns: str | None = None  # of the joined score list


class ImportRequest(Fields):
    """What the user asked for with `--model` and its options, or in a config's `pretrained` section."""

    model: str
    revision: str | None = None
    frontend: str | None = None
    genuine_label: str | None = None
    window: int | None = None
    first_only: bool = False
    keep_pauses: bool = False


class FileState(Fields):
    """`time` is that of the last change, in nanoseconds."""

    digest: str
    size: int
    time: int


class PretrainedRecord(Record):
    """pretrained.json. `origin` is the local folder that `files` came from, and `revision` a commit on the hub.

    `window` counts samples. `probe` is what a Python function gave for a fixed signal.
    """

    kind: str
    task: Task
    request: ImportRequest
    source: str
    revision: str | None
    origin: str | None
    files: dict[str, FileState]
    window: int
    frontend: str | None = None
    genuine_class: int | None = None
    probe: list[float] = []

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, FileState]) -> dict[str, FileState]:
        """Otherwise `pack` could be made to copy any file of this machine."""
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in files):
            raise ValueError
        return files


# Embeddings and scores


class SetNames(Record):
    """sets.json: the data directory or list that each folder name of the experiment stands for."""

    sets: dict[str, Pointer] = {}


class EmbeddingIndex(Record):
    """The header of embeddings.index: the digests of the branch and of the ark."""

    branch: str
    ark: str | None
    keeps_pauses: bool = True


class CohortRecord(Record):
    """The header of an AS-norm cohort."""

    top: int


class AudioStamp(Fields):
    """`audio` is a digest of the files' paths, sizes and times, and `content` of their bytes."""

    audio: str | None
    content: str | None = None


class CohortStamp(AudioStamp):
    data: Pointer
    name: str


class CmTrialsStamp(AudioStamp):
    """A CM's scores of a set's `cm_trials`."""

    scores: str | None


class TelephoneFit(Fields):
    """What a telephone does to a speaker branch's embeddings; see scoring/telephone.py.

    The last two fields are each a slope and an offset, from a projected cosine to the branch's usual score.
    """

    mean: list[float]
    move: list[float]
    directions: list[list[float]]
    wideband_enrolment: tuple[float, float]
    telephone_enrolment: tuple[float, float]


class ScoreStamp(Record, AudioStamp):
    """A branch's scores.json: what its scores of one trial list were made from.

    `base` is the folder that relative paths start from. `narrowband` says that most of the audio is below 16 kHz.
    """

    trials: Pointer
    trials_digest: str | None
    data: list[Pointer]
    base: Pointer
    enrolments: str
    branch: str
    cohort: CohortStamp | None
    scores: str | None
    cm_trials: CmTrialsStamp | None = None
    columns: str | None = None  # as given with --columns
    channel: int | None = None
    narrowband: bool = False
    telephone: TelephoneFit | None = None


# The choices of an experiment


class RecipeRecord(Record):
    """.recipe.json beside data/: the corpus that `run.sh` prepared, and the format of its submissions."""

    corpus: str | None = None
    submission: str = "kaldi"


class SettingsRecord(Record):
    """settings.json: what settings.yaml was made from. `config` is None for the recipe's own file.

    `assignments` has the `--set` options of each command since that file was named.
    """

    config: str | None = None
    assignments: list[list[str]] = []


class TrainingSets(Fields):
    """Each data directory with its weight."""

    train: list[tuple[Pointer, float]]
    dev: list[tuple[Pointer, float]]
    channel: int | None = None


class Choices(Record):
    """choices.json. A list's choices are in its ScoreStamp, and the fusion's in its FusionRecord.

    The `next_` fields are what new settings ask for, until `score` and `fuse` have done it.
    """

    sets_by_branch: dict[str, TrainingSets] = {}
    next_as_norm: int | None = None
    next_method: str | None = None
    next_genuine_rejected: float | None = None


# Fusion


class WantedRates(Fields):
    """What `strict` is set for: the shares of non-targets and spoofs accepted, and of genuine speech gated out."""

    nontarget: float = 0.01
    spoof: float = 0.01
    genuine: float = 0.03


class Promise(Fields):
    """`bound` is the 95% upper bound on the share of impostors accepted among new speakers, from dev's `speakers`.

    Where it is above the `wanted` share, the last two fields say about how large a dev set that share needs.
    """

    wanted: float
    bound: float
    speakers: int
    speakers_needed: int | None = None
    trials_needed: int | None = None


class OperatingPoint(Fields):
    """A threshold for fused scores, and the point's error rates on dev. `spoof` is None if dev has no spoofs.

    A point with an `asv_threshold` and a `cm_gate` decides by those two, and its `threshold` is only for fused scores
    that come without their parts. `genuine_rejected` is the share of genuine dev utterances that fail the gate.
    """

    threshold: float
    miss: float
    nontarget: float
    spoof: float | None
    asv_threshold: float | None = None
    cm_gate: float | None = None
    genuine_rejected: float | None = None
    nontarget_promise: Promise | None = None
    spoof_promise: Promise | None = None


class FusedBranch(Fields):
    task: Task
    digest: str
    cohort: str | None


class Ensemble(Fields):
    """One task's score is `offset` plus the weighted sum of its branches'. With `cosines` it is clipped to -1 to 1."""

    weights: dict[str, float]
    offset: float = 0.0
    cosines: bool = False


class GenuineDips(Fields):
    """How far genuine utterances' CM scores fall below their own speaker's median.

    The share `rates.genuine` of them falls further than `depth`, and `spread` is the scale of that tail.
    """

    depth: float
    spread: float


class FusionDev(Fields):
    """The set that a fusion was fitted on: its trials in each class, and each branch's EER and digest of scores."""

    name: str | None = None
    trials: list[int] = []
    scores: dict[str, str | None] = {}
    eers: dict[str, float] = {}
    narrowband: bool = False


class FusionRecord(Record):
    """fusion.json: a rule with all that dev decided.

    `ensembles` has the weights of the "asv" and of the "cm" branches; where it has none, they are averaged.
    `named_branches` says that the user chose the branches, so that a later `fuse` keeps to them. `cm_spread` is the
    scale of the lower tail of genuine speech's CM scores, and the share `rates.genuine` of them is below
    `genuine_gate`.
    """

    method: str
    cost_model: str
    parameters: dict[str, float]
    operating_points: dict[str, OperatingPoint]
    equal_error_thresholds: dict[str, float]
    normalised: bool
    branches: dict[str, FusedBranch]
    dev: FusionDev
    ensembles: dict[str, Ensemble] = {}
    named_branches: bool = False
    cm_spread: float = 1.0
    cm_dips: GenuineDips | None = None
    genuine_gate: float | None = None
    rates: WantedRates = Field(default_factory=WantedRates)
    telephone: dict[str, TelephoneFit] = {}  # by speaker branch
    nontarget_spread: float | None = None  # the deviation of a normal curve with the upper tail of non-targets' scores


class FusionSidecar(FusionRecord):
    """FILE.fusion.json: the fusion that made a plain score file, and that file's digest."""

    scores: str | None = None


class FusedStamp(Record):
    """The scores.json of fused scores: the digests of the fusion, of each branch's scores and of the result."""

    fusion: str
    inputs: dict[str, str | None]
    scores: str | None


# Deployment


class PackRecord(Record):
    """pack.json: each file's digest."""

    files: dict[str, str | None]


class SpeakersRecord(Record):
    """speakers.json: the name of the branch that made each ark."""

    arks: dict[str, str] = {}
