"""wav2vec 2.0, XLS-R, HuBERT and WavLM with prompts, on transformers' own layers."""

from typing import Any

import torch
from torch import Tensor

from sasvkit.base.errors import SasvkitError
from sasvkit.models.backbone import Backbone, Prepared, mark, prepend

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")


class Wav2Vec2(Backbone):
    def __init__(self, model: Any, complete: bool) -> None:
        super().__init__()
        self.model = model
        self.normalises_last = model.config.do_stable_layer_norm
        self.final_index = len(model.encoder.layers) - 1 if complete else None

    def embed(self, features: Tensor) -> Tensor:
        rows = self.model.feature_projection(self.model.feature_extractor(features).transpose(1, 2))
        rows = rows[0] if isinstance(rows, tuple) else rows
        rows = (rows + self.model.encoder.pos_conv_embed(rows)).float()
        return rows if self.normalises_last else self.model.encoder.layer_norm(rows)

    def finish(self, index: int, audio: Prepared, prompts: Prepared | None) -> Tensor:
        encoder = self.model.encoder
        rows = audio[0] if prompts is None else prepend(prompts[0], audio[0])
        if self.model.config.model_type == "wavlm":  # all layers use the first one's table of position biases
            bias = encoder.layers[0].attention.compute_bias(rows.shape[1], rows.shape[1]).repeat(len(rows), 1, 1)
            rows = encoder.layers[index](rows, position_bias=bias)[0]
        else:
            rows = encoder.layers[index](rows)
        rows = rows[:, -audio[0].shape[1] :].float()
        return encoder.layer_norm(rows) if self.normalises_last and index == self.final_index else rows

    def compile_layers(self) -> None:
        for layer in self.model.encoder.layers:
            layer.compile()


def load_wav2vec2(source: str, revision: str | None, depth: int, complete: bool) -> tuple[Wav2Vec2, list[str]]:
    import transformers

    transformers.logging.set_verbosity_error()  # it would list every layer that is left out
    transformers.logging.disable_progress_bar()
    model, report = transformers.AutoModel.from_pretrained(
        source,
        revision=revision or "main",
        num_hidden_layers=depth,
        use_safetensors=True,
        dtype=torch.float32,
        output_loading_info=True,
    )
    if missing := sorted(set(report["missing_keys"]) - {"masked_spec_embed"}):
        raise SasvkitError(f"{source} lacks the weights {missing[0]}; download the model again.")
    stages = [model.feature_projection, *model.encoder.layers]
    return Wav2Vec2(model, complete), [mark(v for _, v in sorted(stage.state_dict().items())) for stage in stages]
