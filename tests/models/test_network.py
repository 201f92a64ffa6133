from pathlib import Path

import pytest
import torch

from sasvkit.base.config import HEADS
from sasvkit.base.config_file import load_config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo
from sasvkit.models.heads import Head, head_class
from sasvkit.models.network import BranchNetwork, count_parameters
from tests.support import ROOT

FULL_SIZE = BackboneInfo(source="", revision=None, width=1024, waveform=False, fingerprints=[""] * 25)
SMALL = BackboneInfo(source="", revision=None, width=8, waveform=False, fingerprints=[""] * 3)


def size(recipe, task, *settings):
    config = load_config(task, Path(recipe), settings)
    with torch.device("meta" if config.model.backbone else "cpu"):  # AASIST's filters need real values
        return count_parameters(BranchNetwork(config, FULL_SIZE if config.model.backbone else None))


def test_use_has_the_specified_parameter_counts():
    prompts, attention, refiner, classifier = 565_248, 4_198_400, 66_688, 514
    head = 262_400 + 1_032 + 262_912 + refiner + 132_097
    asv = prompts + 48 + head
    cm = prompts + attention + head + classifier
    assert size("use.yaml", "asv") == asv
    assert size("use.yaml", "cm") == cm
    assert size("no-refiner.yaml", "asv") == asv - refiner
    assert size("no-prompts.yaml", "cm") == cm - prompts
    assert size("no-wavelet-prompts.yaml", "cm") == cm
    assert size("no-cross-layer-attention.yaml", "cm") == asv + classifier
    assert size("last-layer.yaml", "cm") == cm - attention


def test_the_defaults_are_the_published_recipe():
    for task in ("asv", "cm"):
        assert load_config(task) == load_config(task, ROOT / "recipes" / "use.yaml")


@pytest.mark.parametrize(
    ("recipe", "task", "settings", "published"),
    [
        ("ecapa-aasist.yaml", "asv", [], 14.7e6),
        ("ecapa-aasist.yaml", "asv", ["model.channels=512"], 6.2e6),
        ("ecapa-aasist.yaml", "cm", [], 297e3),
    ],
)
def test_baselines_have_their_published_size(recipe, task, settings, published):
    assert size(recipe, task, *settings) == pytest.approx(published, rel=0.005)


def test_ska_tdnn_is_ecapa_with_a_wider_stem_and_a_front_end():
    """The front end is a small part of the whole, so a tolerance on the total would not miss it."""

    def convolution(inputs, kernel):
        return 128 * inputs * kernel**2 + 3 * 128  # with its bias and batch norm

    def gate(inputs, outputs):
        return (inputs + 1) * 16 + (16 + 1) * outputs

    kernels = convolution(128, 3) + convolution(128, 5)
    block = convolution(128, 3) + (kernels + gate(40, 80)) + (kernels + gate(128, 256)) + gate(128, 128)
    front_end = convolution(1, 3) + 2 * block + convolution(128, 3)
    wider_stem = 1024 * (128 * 20 - 80) * 5
    classifier = 2 * (192 + 1)
    found = size("ska-tdnn.yaml", "sasv")
    assert found == size("ecapa-aasist.yaml", "asv") + wider_stem + front_end + classifier
    assert 29e6 < found < 31e6


@pytest.mark.parametrize("name", HEADS)
def test_the_table_names_heads(name):
    assert issubclass(head_class(name), Head)


def test_without_a_backbone_only_aasist_reads_samples():
    for task, waveform in [("asv", False), ("cm", True)]:
        config = load_config(task, Path("ecapa-aasist.yaml"), ["model.channels=8"])
        assert BranchNetwork(config, None).windowing.waveform == waveform


def test_some_layer_must_be_left_for_the_prompts():
    with pytest.raises(SasvkitError, match="shared_layers leaves none"):
        BranchNetwork(load_config("asv", None, ["model.shared_layers=2"]), SMALL)


@pytest.mark.parametrize(("training", "batch_size", "share"), [(True, 3, 0.3), (True, 1, 0), (False, 3, 0)])
@torch.no_grad()
def test_dsu_is_applied_at_its_rate_to_training_batches(training, batch_size, share):
    network = BranchNetwork(load_config("cm", None, ["model.dropout=0"]), SMALL)
    layers = torch.randn(2, batch_size, 5, 8)
    plain = network.eval().pool(layers)
    network.train(training)
    changed = [not torch.equal(network.pool(layers), plain) for _ in range(300)]
    assert sum(changed) / 300 == pytest.approx(share, rel=0.25)
