"""An x-vector or audio-classification model of transformers, behind its own feature extractor."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from sasvkit.audio.read import SAMPLE_RATE
from sasvkit.base.errors import SasvkitError, first_few, shorten

VARIANCE_FLOOR = 1e-7  # as in Wav2Vec2FeatureExtractor
TRAINING_ONLY = ("objective.", "masked_spec_embed")  # weights that a checkpoint may lack


@contextmanager
def _quiet() -> Iterator[None]:
    """What transformers would log about the weights becomes our own refusal."""
    logging = transformers.utils.logging
    verbosity, shows_progress = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if shows_progress:
            logging.enable_progress_bar()


class PublishedTransformer(nn.Module):
    """`genuine_class` is None for a speaker model. `name` is for messages."""

    def __init__(self, folder: Path, name: str, genuine_class: int | None) -> None:
        super().__init__()
        self.genuine_class = genuine_class
        is_speaker_model = genuine_class is None
        kind = (
            transformers.AutoModelForAudioXVector if is_speaker_model else transformers.AutoModelForAudioClassification
        )
        try:
            with _quiet(), torch.random.fork_rng(devices=[]):
                self.extractor = transformers.AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
                self.model, loaded = kind.from_pretrained(
                    folder, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
                )
        except MemoryError:
            raise
        except Exception as error:  # transformers passes on the errors of every library below it
            reason = shorten(str(error).strip().partition("\n")[0])
            raise SasvkitError(
                f"transformers cannot load {name} ({reason}); if it needs code of its own, wrap it in a function "
                "(module:function)."
            ) from None
        missing = sorted(key for key in loaded["missing_keys"] if not any(part in key for part in TRAINING_ONLY))
        if missing:  # transformers would fill them with random numbers
            raise SasvkitError(f"{name} lacks the weights {first_few(missing)}; use a model that is fully trained.")
        if self.extractor.sampling_rate != SAMPLE_RATE:
            raise SasvkitError(f"{name} is for audio at {self.extractor.sampling_rate} Hz; use one for {SAMPLE_RATE}.")

    def _inputs(self, samples: Tensor) -> Mapping[str, Tensor]:
        """The extractors work in numpy, which cannot be traced. That of waveform models only standardises."""
        if type(self.extractor) is transformers.Wav2Vec2FeatureExtractor:
            standardised = F.layer_norm(samples, samples.shape[1:], eps=VARIANCE_FLOOR)
            return {"input_values": standardised if self.extractor.do_normalize else samples}
        inputs = self.extractor(list(samples.cpu().numpy()), sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return inputs.to(samples.device)

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """(B, S) → embeddings (B, E) and scores (B,). A classifier's logits stand for its embedding."""
        outputs = self.model(**self._inputs(samples))
        if self.genuine_class is None:
            return outputs.embeddings, torch.zeros_like(samples[:, 0])
        logits = outputs.logits
        others = torch.cat([logits[:, : self.genuine_class], logits[:, self.genuine_class + 1 :]], dim=1)
        log_odds = logits[:, self.genuine_class] - others.logsumexp(dim=1)
        return logits, log_odds
