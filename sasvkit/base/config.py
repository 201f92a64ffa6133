"""Every setting, with the USE paper's value as its default. docs/config.md is the reference."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from sasvkit.base.limits import MAX_SET_WEIGHT
from sasvkit.base.user_code import split_name

Task = Literal["asv", "cm", "sasv"]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
Cosine = Annotated[float, Field(ge=-1, le=1)]

# The values of model.head. Each class is only named here, so that reading a config does not import torch.
HEADS = {
    "mhfa": "sasvkit.models.mhfa:Mhfa",
    "statistics": "sasvkit.models.statistics:Statistics",
    "ecapa": "sasvkit.models.baselines.ecapa:Ecapa",
    "ska-tdnn": "sasvkit.models.baselines.ska_tdnn:SkaTdnn",
    "aasist": "sasvkit.models.baselines.aasist:Aasist",
    "conformer-tcm": "sasvkit.models.baselines.conformer_tcm:ConformerTcm",
    "embedding-fusion": "sasvkit.models.baselines.embedding_fusion:EmbeddingFusion",
}
VOCODED = "vocoded"  # the one kind of copy that changes the label: it makes spoofs of bona fide speech
# The sections and keys that may name a user's own class. Its settings are under the same key with `_settings`.
CLASS_KEYS = (("model", "head"), ("training", "speaker_loss"), ("training", "spoof_loss"))


def _built_in_or_own(*built_in: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in built_in and not split_name(name):
            raise ValueError(f"it must be {', '.join(built_in)} or your own class as module:Class")
        return name

    return AfterValidator(check)


def _with_numbers(value: JsonValue) -> JsonValue:
    """YAML reads 1e-3 as text, and nothing else would turn it into the number that a user's class expects."""
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?\d+\.?\d*[eE][-+]?\d\d?", value)
    return float(str(value)) if is_number else value


ClassSettings = Annotated[dict[str, JsonValue], AfterValidator(_with_numbers)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class PromptConfig(Section):
    regular: NonNegativeInt = 15
    wavelet: NonNegativeInt = 8
    dropout: Dropout = 0.1
    init: PositiveFloat = 0.0541

    @model_validator(mode="after")
    def _pairs(self) -> Self:
        if self.wavelet % 2:
            raise ValueError("the Haar step needs an even number of wavelet prompts")
        return self

    @property
    def count(self) -> int:
        return self.regular + self.wavelet

    def none(self) -> Self:
        return self.model_copy(update={"regular": 0, "wavelet": 0})


class TcmConfig(Section):
    width: Annotated[int, Field(gt=0, multiple_of=2)] = 144
    blocks: PositiveInt = 4
    heads: PositiveInt = 4
    kernel: PositiveInt = 31

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads or not self.kernel % 2:
            raise ValueError("the heads must divide the width, and the kernel must be odd")
        return self


class ModelConfig(Section):
    backbone: str | None = "facebook/w2v-bert-2.0"
    revision: str | None = None
    layers: PositiveInt | None = None
    shared_layers: NonNegativeInt = 0
    prompts: PromptConfig = PromptConfig()
    layer_fusion: Literal["weighted-sum", "attention", "last", "concatenate"] = "weighted-sum"
    concatenated_layers: PositiveInt = 4
    attention_heads: PositiveInt = 4
    dsu: Share = 0.0
    head: Annotated[str, _built_in_or_own(*HEADS)] = "mhfa"
    head_settings: ClassSettings = {}
    compression: PositiveInt = 128
    pooling_heads: PositiveInt = 8
    refiner: bool = True
    refiner_width: PositiveInt = 128
    embedding: PositiveInt = 256
    dropout: Dropout = 0.1
    channels: Annotated[int, Field(gt=0, multiple_of=8)] = 1024
    tcm: TcmConfig = TcmConfig()
    inputs: tuple[str, str] = ("asv", "cm")

    @property
    def reads_embeddings(self) -> bool:
        """Whether the branch scores other branches' embeddings instead of audio."""
        return self.head == "embedding-fusion"


class AudioConfig(Section):
    window: Annotated[int, Field(ge=4000, le=480_000)] = 64_600
    scoring: Literal["whole", "first"] = "whole"
    keep_pauses: bool = False


class WarmupConfig(Section):
    epochs: NonNegativeInt = 0
    lr: PositiveFloat = 1e-3
    batch_size: Annotated[int, Field(ge=2)] = 32
    ramp: Dropout = 0.2
    weight_decay: NonNegativeFloat | None = None
    crop: Annotated[float, Field(gt=0, le=1)] = 0.67
    cache_gb: PositiveFloat = 20.0


class OcSoftmaxConfig(Section):
    bona_fide_margin: Cosine = 0.9
    spoof_margin: Cosine = 0.2
    scale: PositiveFloat = 20.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.bona_fide_margin < self.spoof_margin:
            raise ValueError("bona_fide_margin must not be below spoof_margin")
        return self


class TrainingConfig(Section):
    init_from: Annotated[str, Field(min_length=1)] | None = None
    epochs: NonNegativeInt = 10
    epoch_size: PositiveInt | None = None
    batch_size: Annotated[int, Field(ge=2)] = 16
    accumulation: PositiveInt = 1
    lr: PositiveFloat = 1e-4
    prompt_lr: PositiveFloat | None = None
    unfreeze: int | Literal["all"] = 0
    backbone_lr: PositiveFloat = 1e-6
    ramp: Dropout = 0.0
    final_lr: Share = 0.01
    weight_decay: NonNegativeFloat = 1e-4
    clip_norm: PositiveFloat = 1.0
    average: PositiveInt = 1
    speaker_loss: Annotated[str, _built_in_or_own("arcface")] = "arcface"
    speaker_loss_settings: ClassSettings = {}
    margin: Share = 0.3
    scale: PositiveFloat = 30.0
    sub_centres: PositiveInt = 1
    spoof_loss: Annotated[str, _built_in_or_own("cross-entropy", "oc-softmax")] = "cross-entropy"
    spoof_loss_settings: ClassSettings = {}
    oc_softmax: OcSoftmaxConfig = OcSoftmaxConfig()
    compactness: NonNegativeFloat = 0.0
    class_weights: tuple[PositiveFloat, PositiveFloat] | Literal["auto"] = "auto"
    augment: dict[str, Share] = {}
    vocoded: Dropout = 0.0
    speeds: list[Annotated[float, Field(ge=0.5, le=2)]] = []
    warmup: WarmupConfig = WarmupConfig()
    max_skipped: Share = 0.01
    dev_limit: Annotated[int, Field(ge=4)] = 20_000
    seed: NonNegativeInt = 0

    @field_validator("unfreeze", mode="before")
    @classmethod
    def _count_or_all(cls, value: object) -> object:
        if value != "all" and (type(value) is not int or value < 0):
            raise ValueError("it must be the number of top layers to train, or all")
        return value

    @field_validator("speeds")
    @classmethod
    def _other_speeds(cls, speeds: list[float]) -> list[float]:
        """The original speed is always used, whether or not it is listed."""
        return sorted(set(speeds) - {1})

    @property
    def warmup_decay(self) -> float:
        return self.weight_decay if self.warmup.weight_decay is None else self.warmup.weight_decay


class RuntimeConfig(Section):
    """How a run uses the machine. These may change between a run and its resumption."""

    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: bool | Literal["auto"] = "auto"
    gradient_checkpointing: bool = False
    workers: NonNegativeInt | None = None
    checkpoint_seconds: NonNegativeFloat = 120.0
    cache_dir: str | None = None


class PretrainedConfig(Section):
    """With `model`, the branch is imported and not trained."""

    model: str | None = None
    revision: str | None = None
    frontend: str | None = None
    genuine_label: str | None = None
    window: Annotated[int, Field(ge=4000, le=9_600_000)] | None = None


class SystemConfig(Section):
    """What a recipe's run.sh does with the branches."""

    branches: list[str] = ["asv", "cm"]
    fusion: str = "product"
    as_norm: NonNegativeInt = 0
    genuine_rejected: float | None = None


class CorpusConfig(Section):
    """A further set that run.sh gives to the branches of `tasks`. Without `path`, it is already in data/."""

    path: str | None = None
    kind: Literal["cm-protocol", "cm-folder", "asvspoof2021-la", "asvspoof2021-df", "in-the-wild"] | None = None
    audio: str | None = None
    label: str | None = None
    subset: str | None = None
    trim_silence: bool = False
    use: Literal["train", "dev"] = "train"
    weight: Annotated[float, Field(gt=0, le=MAX_SET_WEIGHT)] = 1.0
    tasks: list[Task] = ["cm"]


class Config(Section):
    task: Task
    model: ModelConfig = ModelConfig()
    audio: AudioConfig = AudioConfig()
    training: TrainingConfig = TrainingConfig()
    pretrained: PretrainedConfig = PretrainedConfig()
    runtime: RuntimeConfig = RuntimeConfig()
    system: SystemConfig = SystemConfig()
    # It holds local paths, so it stays out of a branch's config.yaml, which is published with a packed system.
    corpora: dict[str, CorpusConfig | None] = Field(default={}, exclude=True)

    @model_validator(mode="after")
    def _corpus_names(self) -> Self:
        for name, corpus in self.corpora.items():
            if not re.fullmatch(r"\w[\w-]*", name) or name == "eval":
                raise ValueError(f"corpora: '{name}' cannot name a set; use letters, digits, - and _, and not eval")
            if name in ("train", "dev") and corpus and corpus.model_fields_set - {"weight", "tasks"}:
                raise ValueError(f"corpora.{name} is the main corpus's set and takes only a weight; use another name")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        model, training = self.model, self.training
        if not training.epochs and not training.warmup.epochs:
            raise ValueError("nothing would be trained: set training.epochs or training.warmup.epochs")
        if sum(training.augment.values()) > 1 + 1e-9:
            raise ValueError("the probabilities in training.augment add up to more than 1")
        if VOCODED in training.augment:
            raise ValueError("vocoded copies are spoofs, so they have a setting of their own: training.vocoded")
        if self.task == "asv" or model.reads_embeddings:
            training.vocoded = 0.0  # neither hears spoofs
        if model.reads_embeddings:
            if self.task != "sasv":
                raise ValueError("model.head embedding-fusion needs a branch of task sasv")
            model.backbone = None
        if model.backbone is None:
            if training.warmup.epochs:
                raise ValueError("warm-up caches a backbone's layers: set training.warmup.epochs to 0")
            model.layer_fusion, model.layers, model.shared_layers = "last", None, 0
        elif model.head == "ska-tdnn":
            raise ValueError("model.head ska-tdnn reads filterbanks: set model.backbone to null")
        if training.unfreeze and not (model.backbone and training.epochs):
            raise ValueError("training.unfreeze needs a backbone, and training.epochs above 0: set it to 0")
        if model.backbone is None or not (training.epochs or training.init_from):
            model.prompts = model.prompts.none()  # prompts that are never trained are only noise
        return self

    @model_validator(mode="after")
    def _settings_have_a_class(self) -> Self:
        for section, key in CLASS_KEYS:
            values = getattr(self, section)
            if getattr(values, f"{key}_settings") and not split_name(getattr(values, key)):
                raise ValueError(f"{section}.{key}_settings is only for your own class: set it to {{}}")
        return self

    def own_classes(self) -> dict[str, str]:
        """The user's own classes that training this task runs, under the keys `head`, `speaker_loss`, `spoof_loss`."""
        names = {key: getattr(getattr(self, section), key) for section, key in CLASS_KEYS}
        if self.task == "cm" or self.model.reads_embeddings:
            del names["speaker_loss"]
        if self.task == "asv":
            del names["spoof_loss"]
        return {key: name for key, name in names.items() if split_name(name)}

    def without_folders(self) -> Config:
        """The same, with only the names of the starting branch and of the files with own classes.

        Their folders are nobody else's business, and moving them does not make another run.
        """
        config = self.model_copy(deep=True)
        for section, key in (*CLASS_KEYS, ("training", "init_from")):
            values = getattr(config, section)
            path = getattr(values, key)
            if path:
                setattr(values, key, Path(path).name or path)
        return config

    def identity(self) -> dict[str, Any]:
        """The settings that decide what training produces."""
        return self.model_dump(mode="json", exclude={"pretrained", "runtime", "system"})


TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "asv": {},
    "cm": {"model": {"layer_fusion": "attention", "dsu": 0.3}},
    "sasv": {},
}
