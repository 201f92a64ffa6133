"""wav2vec 2.0, XLS-R, HuBERT and WavLM with prompts, on transformers' own layers."""

from typing import Any

import torch
from torch import Tensor, nn

from sasvkit.base.errors import SasvkitError
from sasvkit.models.backbone import Backbone, Prepared, fingerprint, prepend

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")


class Wav2Vec2(Backbone):
    """The base models apply the encoder's LayerNorm before the first layer, and the large ones after the last."""

    def __init__(self, model: Any, full_depth: int) -> None:
        """`model` may hold only the first of the checkpoint's `full_depth` layers."""
        super().__init__()
        self.model = model
        self.normalises_last = model.config.do_stable_layer_norm
        self.last_index = full_depth - 1

    def embed(self, features: Tensor) -> Tensor:
        frames = self.model.feature_extractor(features).transpose(1, 2)
        rows = self.model.feature_projection(frames)
        if isinstance(rows, tuple):  # all but HuBERT also return the projection's input
            rows = rows[0]
        rows = (rows + self.model.encoder.pos_conv_embed(rows)).float()
        return rows if self.normalises_last else self.model.encoder.layer_norm(rows)

    def _run_layer(self, index: int, rows: Tensor) -> Tensor:
        layers = self.model.encoder.layers
        if self.model.config.model_type != "wavlm":
            return layers[index](rows)
        # All of WavLM's layers use the first one's table of position biases.
        batch, length, _ = rows.shape
        bias = layers[0].attention.compute_bias(length, length).repeat(batch, 1, 1)
        return layers[index](rows, position_bias=bias)[0]

    def finish(self, index: int, audio: Prepared, prompts: Prepared | None) -> Tensor:
        [rows] = audio
        frames = rows.shape[1]
        if prompts is not None:
            rows = prepend(prompts[0], rows)
        rows = self._run_layer(index, rows)[:, -frames:].float()
        if self.normalises_last and index == self.last_index:
            rows = self.model.encoder.layer_norm(rows)
        return rows

    def stage_modules(self, stage: int) -> list[nn.Module]:
        encoder = self.model.encoder
        if stage == 0:
            modules = [self.model.feature_extractor, self.model.feature_projection, encoder.pos_conv_embed]
        else:
            modules = [encoder.layers[stage - 1]]
        stage_with_norm = self.last_index + 1 if self.normalises_last else 0
        return [*modules, encoder.layer_norm] if stage == stage_with_norm else modules

    def compile_layers(self) -> None:
        for layer in self.model.encoder.layers:
            layer.compile()


def load_wav2vec2(
    source: str, settings: dict[str, Any], tensors: dict[str, Tensor], depth: int
) -> tuple[Wav2Vec2, list[str]]:
    """The first `depth` layers, and the fingerprints of the input projection and of each layer."""
    import transformers

    transformers.logging.set_verbosity_error()  # it would list every layer that is left out
    transformers.logging.disable_progress_bar()
    config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings | {"num_hidden_layers": depth})
    model, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(
        None,
        config=config,
        state_dict=tensors,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,  # they are reported below
        output_loading_info=True,
    )
    unfit = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    unfit.discard("masked_spec_embed")  # only pretraining uses it
    if unfit:
        raise SasvkitError(f"{source} has no {min(unfit)} that fits its config.json; download the model again.")

    fingerprints = []
    for stage in [model.feature_projection, *model.encoder.layers]:
        state = stage.state_dict()
        fingerprints.append(fingerprint(state[name] for name in sorted(state)))
    return Wav2Vec2(model, settings["num_hidden_layers"]), fingerprints
