import json
from pathlib import Path

import numpy as np
import pytest
import torch

import sasvkit
from sasvkit.branches.pretrained.transformers_model import genuine_class
from tests.branches.models import tiny_transformer
from tests.support import RATE, refusal, run, voice


@torch.no_grad()
def own_outputs(model, extractor, samples):
    return model(**extractor(samples, sampling_rate=RATE, return_tensors="pt"))


def test_an_x_vector_model_gives_its_own_embeddings():
    model, extractor = tiny_transformer("model", "ForXVector")
    run("import-branch --branch asv --model model")
    clips = [voice(1, 0), voice(2, 0, samples=6 * RATE)]
    expected = [torch.nn.functional.normalize(own_outputs(model, extractor, clip).embeddings)[0] for clip in clips]
    system = sasvkit.load()
    np.testing.assert_allclose(system.embed(clips, RATE), np.stack(expected), atol=1e-4)
    assert np.isfinite(system.embed(voice(1, 0, samples=560), RATE)).all()


@pytest.mark.parametrize(
    ("labels", "option", "genuine"),
    [(["fake", "real"], "", 1), (["Bona-fide", "tts", "spoof"], "", 0), (None, "--genuine-label LABEL_1", 1)],
)
def test_a_classifier_gives_the_log_odds_of_its_genuine_class_in_its_worst_window(labels, option, genuine):
    model, extractor = tiny_transformer("model", "ForSequenceClassification", labels)
    run("import-branch --branch cm --model model --set audio.keep_pauses=true", option)  # the voices are no speech
    clips = [voice(1, 0, samples=64_600), voice(2, 0, True, samples=64_600)]
    chances = [own_outputs(model, extractor, clip).logits.double().softmax(-1)[0, genuine] for clip in clips]
    expected = torch.stack(chances).logit().tolist()
    found = sasvkit.load().detect([*clips, np.concatenate(clips)], RATE)
    np.testing.assert_allclose(found, [*expected, min(expected)], atol=1e-4)


@pytest.mark.parametrize(
    "labels", [["LABEL_0", "LABEL_1"], ["0", "1"], ["not real", "fake"], ["real", "human", "fake"], ["human", "dog"]]
)
def test_unclear_labels_need_the_users_word(labels):
    with pytest.raises(sasvkit.SasvkitError, match="--genuine-label"):
        genuine_class("model", labels, None)
    assert genuine_class("model", labels, "1") == 1
    with pytest.raises(sasvkit.SasvkitError, match="has no class"):
        genuine_class("model", labels, "7")


def test_a_model_without_a_trained_head_or_an_extractor_is_refused():
    tiny_transformer("model", "Model")
    assert "gives neither" in refusal("import-branch --branch asv --model model")
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"architectures": ["WavLMForXVector"]}))
    assert "lacks the weights" in refusal("import-branch --branch asv --model model")
    assert "use task asv" in refusal("import-branch --branch cm --model model")
    Path("model/preprocessor_config.json").unlink()
    assert "feature extractor" in refusal("import-branch --branch asv --model model")
