from pathlib import Path

import pytest
import yaml

from sasvkit.base.config_file import load_config
from tests.support import ROOT, refusal, run, write


@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n"), ("---\n# a note\n\n", " \n")])
def test_yaml_as_editors_save_it(start, end):
    Path("a.yaml").write_bytes(f"{start}training:{end}  lr: 3e-4{end}".encode())
    assert load_config("asv", Path("a.yaml")).training.lr == 0.0003


def test_later_and_more_particular_settings_win():
    path = write("a.yaml", "base: use.yaml", "training: {epochs: 3, seed: 1}", "cm: {training: {epochs: 5}}")
    asv, cm = (load_config(task, path, ["training.seed=2"]).training for task in ("asv", "cm"))
    assert (asv.epochs, asv.seed, cm.epochs, cm.seed, cm.batch_size) == (3, 2, 5, 2, 16)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {epoch: 2}", "did you mean training.epochs?"),
        ("cm: {model: {refinr: false}}", "did you mean model.refiner?"),
        ("layers: 8", "did you mean model.layers?"),
        ("training:\n\tlr: 1", "a.yaml:2"),
        ("model: {}\nmodel: {}", "appears twice"),
        ("training: {lr: .nan}", "finite"),
        ("training: {lr: '0,001'}", "training.lr"),
        ("model: !!python/object/apply:os.mkdir [sprung]", "a.yaml:1"),
        ("base: a.yaml", "its own base"),
        ("- 1", "key: value"),
    ],
)
def test_mistakes_are_named(text, message):
    assert message in refusal("config --config", write("a.yaml", text))


@pytest.mark.parametrize("recipe", sorted(ROOT.glob("recipes/*.yaml")), ids=lambda path: path.stem)
def test_a_printed_config_loads_as_itself(recipe):
    printed = run("config --branch cm --config", recipe.name).out
    assert load_config("cm", write("a.yaml", printed)).model_dump(mode="json") == yaml.safe_load(printed)
