import shutil
from pathlib import Path

import numpy as np
import pytest

import sasvkit
from tests.support import RATE, attempt, refusal, run, save, voice, write

MODULE = (
    "import pathlib",
    "import numpy as np",
    "here = pathlib.Path(__file__).parent",
    "(here / 'ran').touch()",
    "weights = np.load(here / 'weights.npy')",
    "def embed(samples):",
    "    print('a chatty model')",
    "    return (np.abs(np.fft.rfft(samples[:8000]))[:4000].reshape(40, 100).sum(axis=1) @ weights)[None]",
)


def weights(seed):
    return np.random.default_rng(seed).standard_normal((40, 6))


@pytest.fixture(autouse=True)
def _module(monkeypatch):
    monkeypatch.setattr("sys.path", list(__import__("sys").path))
    write("code/mine.py", *MODULE)
    np.save("code/weights.npy", weights(0))
    write("pairs", f"{save('a.wav', voice(1, 0))} {save('b.wav', voice(1, 1))}")


@pytest.mark.parametrize(("folder", "source"), [(".", "code/mine.py:embed"), ("code", "mine:embed")])
def test_the_function_gets_the_samples_and_is_found_from_any_folder(folder, source, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(folder)
    run("import-branch --branch asv --model", source, "--exp", tmp_path / "exp")
    monkeypatch.chdir(tmp_path / "exp")
    expected = np.abs(np.fft.rfft(voice(1, 0)[:8000]))[:4000].reshape(40, 100).sum(axis=1) @ weights(0)
    found = sasvkit.load(".").embed(voice(1, 0), RATE)
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-5)
    assert capsys.readouterr().out == ""


def test_a_module_in_a_package_and_a_tensor_result():
    write("lab_models/__init__.py")
    write("lab_models/level.py", "import torch", "score = lambda samples: torch.tensor(samples).std() * 100")
    run("import-branch --branch cm --model lab_models.level:score")
    assert sasvkit.load().detect(voice(1, 0), RATE) == pytest.approx(100 * voice(1, 0).std(ddof=1), rel=1e-5)


def test_an_experiment_from_elsewhere_runs_no_code_unless_the_user_says_so():
    run("import-branch --branch asv --model code/mine.py:embed")
    shutil.copytree("exp", "theirs")
    run("attach exp/asv --exp attached")
    Path("code/ran").unlink()
    for exp in ("theirs", "attached"):
        assert "--allow-code" in refusal("score pairs --exp", exp)
        assert "function" in run("info --exp", exp).out
        with pytest.raises(sasvkit.SasvkitError, match="allow_code=True"):
            sasvkit.load(exp).embed("a.wav")
    config = write("theirs/settings.yaml", "asv: {pretrained: {model: 'code/mine.py:embed'}}")
    assert "--allow-code" in refusal("import-branch --exp theirs --branch second --task asv")
    assert "--allow-code" in refusal("import-branch --exp new --branch asv --config", config)
    assert not Path("code/ran").exists()
    run("score pairs --exp theirs --allow-code")
    assert sasvkit.load("theirs", allow_code=True).embed("a.wav").shape == (6,)


def test_other_weights_or_other_code_are_noticed():
    run("import-branch --branch asv --model code/mine.py:embed")
    run("score pairs")
    np.save("code/weights.npy", weights(1))
    assert "has changed" in refusal("score pairs")
    with pytest.raises(sasvkit.SasvkitError, match="stale"):
        sasvkit.load().embed("a.wav")
    run("import-branch --branch asv --model code/mine.py:embed --overwrite")
    assert run("info --json").json["branches"]["asv"]["scores"] == {"pairs": "stale: the branch has changed"}
    run("score pairs")
    write("code/mine.py", *MODULE, "weights = weights[::-1]")
    assert run("info --json").json["branches"]["asv"]["scores"] == {"pairs": "stale: the branch has changed"}


@pytest.mark.parametrize(
    ("task", "body", "advice"),
    [
        ("asv", "return 1.0", "return one embedding"),
        ("asv", "return np.ones((3, 4))", "the shape (3, 4)"),
        ("asv", "return samples[::100]", "pool them over time"),
        ("asv", "return np.random.default_rng().random(8)", ".eval()"),
        ("asv", "return np.zeros(8)", "only zeros"),
        ("cm", "return [0.3, 0.7]", "one number"),
        ("cm", "return 'real'", "returns a str"),
        ("cm", "return True", "returns a bool"),
        ("cm", "pass", "returns a NoneType"),
        ("cm", "return np.nan", "NaN"),
        ("cm", "return 1 / 0", "bad.py:3 (ZeroDivisionError"),
        ("cm", "raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_function_that_gives_something_else_is_refused(task, body, advice):
    write("bad.py", "import numpy as np", "def run(samples):", f"    {body}")
    assert advice in refusal("import-branch --model bad:run --branch", task)
    assert attempt("info").code == 2


def test_wrong_names_are_refused():
    assert "is not found" in refusal("import-branch --branch asv --model no_such_module:embed")
    assert "no attribute 'embad'" in refusal("import-branch --branch asv --model code/mine.py:embad")
    assert "is no function" in refusal("import-branch --branch asv --model code/mine.py:weights")
    assert "--task" in refusal("import-branch --branch mine --model code/mine.py:embed")
