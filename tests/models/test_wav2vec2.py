import pytest
import torch
import transformers

from sasvkit.models.backbone import UnpromptedPass
from sasvkit.models.fbank import normalise
from tests.models.support import build, layer_outputs, relative_error
from tests.support import tiny_wav2vec2, voice

FAMILY = [("Wav2Vec2", True), ("Wav2Vec2", False), ("WavLM", True), ("Hubert", False)]


@pytest.mark.parametrize(("kind", "stable"), FAMILY)
@torch.no_grad()
def test_unprompted_layers_match_stock_however_many_are_loaded(kind, stable):
    folder, samples = tiny_wav2vec2("model", kind, stable), torch.randn(2, 8000)
    expected = transformers.AutoModel.from_pretrained(folder).eval()(samples, output_hidden_states=True)
    _, whole = build(folder)
    _, shallow = build(folder, "model.layers=1")
    assert relative_error(UnpromptedPass(whole, samples).output(1), expected.last_hidden_state) < 1e-5
    assert relative_error(UnpromptedPass(shallow, samples).output(0), expected.hidden_states[1]) < 1e-5


@torch.no_grad()
def test_prompts_stand_before_the_audio_and_are_dropped():
    folder, samples = tiny_wav2vec2("model"), torch.randn(2, 8000)
    network, encoder = build(folder)
    stock = transformers.AutoModel.from_pretrained(folder).eval()
    rows = stock(samples, output_hidden_states=True).hidden_states[0]
    for layer, prompts in zip(stock.encoder.layers, network.prompts()):
        rows = layer(torch.cat([prompts.expand(2, -1, -1), rows], dim=1))[:, len(prompts) :]
    assert relative_error(layer_outputs(network, encoder, samples)[-1], stock.encoder.layer_norm(rows)) < 1e-5


@pytest.mark.slow
@torch.no_grad()
def test_real_wav2vec2_matches_stock():
    name, samples = "facebook/wav2vec2-base-960h", normalise(torch.tensor(voice(2, 1))[None])
    network, encoder = build(name, "model.head=aasist", "model.layer_fusion=last", task="cm")
    expected = transformers.Wav2Vec2Model.from_pretrained(name).eval()(samples).last_hidden_state
    assert relative_error(UnpromptedPass(encoder, samples).output(11), expected) < 1e-4
    _, logits = network(layer_outputs(network, encoder, samples))
    assert logits.isfinite().all()
