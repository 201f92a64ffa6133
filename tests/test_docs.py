"""The examples of the README and the manual, run as a user would run them."""

import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from sasvkit.base.config_file import flatten, load_config
from tests.support import ENVIRONMENT, ROOT, shell, write

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("egs/*/README.md")]


def examples(page):
    """Blocks marked `sh` need a corpus or a cluster, and are not run."""
    for language, code in re.findall(r"^```(bash|python)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        yield code if language == "bash" else f"python {write('example.py', code).resolve()}"


@pytest.fixture
def checkout():
    ignored = shutil.ignore_patterns(".*", "__pycache__", "data", "exp", "corpus", "tests")
    return Path(shutil.copytree(ROOT, "checkout", ignore=ignored)).resolve()


def test_the_settings_page_has_every_key_with_its_default():
    rows = re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", (ROOT / "docs/config.md").read_text(), re.M)
    defaults = dict(flatten(load_config("asv").model_dump(mode="json", exclude={"task"})))
    assert {key: yaml.safe_load(value) for key, value in rows} == defaults


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        titles = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.slow
def test_the_readme(checkout):
    (checkout / ".venv").symlink_to(sys.prefix)
    shown = shell("make --old-file=.venv/installed demo", checkout).out
    assert "min a-DCF" in shown and "only that the mechanics work" in shown.splitlines()[-1]
    assert all("same speaker" in shell(example, checkout).out for example in examples("README.md"))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_manual_with_a_copy_installed_outside_the_checkout(source, checkout, monkeypatch):
    shell(f"python {checkout}/tools/demo_corpus.py voices && python -m venv --without-pip env")
    if source == "wheel":
        shell(f"pip wheel --quiet --no-deps {checkout}")
    else:
        shell(
            "git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test", checkout
        )
    requirement = "sasvkit-*.whl" if source == "wheel" else f"git+file://{checkout}"
    shell(f"pip --python env/bin/python install --quiet --no-deps {requirement}")
    # The dependencies are borrowed from this environment; its editable sasvkit, being a .pth file, is not.
    write(next(Path("env").glob("lib/*/site-packages")) / "borrowed.pth", sysconfig.get_path("purelib"))
    shutil.rmtree(checkout)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    path = f"{Path('env/bin').resolve()}:{ENVIRONMENT['PATH']}"
    assert "/env/" in shell("python -c 'import sasvkit; print(sasvkit.__file__)'", PATH=path).out
    assert "layers: 8" in shell("sasvkit config --config cpu.yaml", PATH=path).out
    pages = ["tutorial"]
    if source == "wheel":
        pages += ["commands", "pretrained", "fusion", "evaluation", "research", "using", "speakers"]
    shown = "".join(shell(example, PATH=path).out for page in pages for example in examples(f"docs/{page}.md"))
    assert "same speaker" in shown and "exit status 1" in shown
