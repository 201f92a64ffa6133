from pathlib import Path

import pytest

from sasvkit.base.config_file import load_config
from tests.support import ROOT, shell, write
from tools import ablations
from tools.ablations import BRANCHES, ROWS, settings_of
from tools.prompt_schedules import NO_PROMPTS, SCHEDULES


def config_of(branch):
    return load_config(BRANCHES[branch].task, Path(BRANCHES[branch].recipe), settings_of(branch, seed=0))


@pytest.mark.parametrize("row", ROWS)
def test_each_row_is_a_whole_system(row):
    configs = [config_of(branch) for branch in ROWS[row]]
    assert [config.task for config in configs] in (["asv", "cm"], ["sasv"], ["asv", "cm", "sasv"])
    if configs[-1].model.reads_embeddings:
        assert list(configs[-1].model.inputs) == ROWS[row][:2]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_schedule_and_its_control_differ_only_in_the_prompts(schedule):
    settings = SCHEDULES[schedule]
    prompted, control = (load_config("asv", Path("cpu.yaml"), each) for each in (settings, [*settings, NO_PROMPTS]))
    assert (prompted.model.prompts.count, control.model.prompts.count) == (23, 0)
    prompted.model.prompts = control.model.prompts
    assert prompted == control


def test_a_branch_that_the_prompt_study_trained_keeps_its_minutes_in_the_ablations(monkeypatch):
    def train_branch(*arguments):
        trained.append(arguments[2])
        (ablations.EXPERIMENT / arguments[2]).mkdir(parents=True)

    trained, clock = [], iter([10.0, 17.0])
    monkeypatch.setattr(ablations, "sasvkit", train_branch)
    monkeypatch.setattr(ablations, "cpu_minutes_so_far", lambda: next(clock))
    ablations.train_once("asv", ablations.Branch("asv", "cpu.yaml", SCHEDULES["asv"]))
    assert ablations.train("asv", seed=0) == 7 and trained == ["asv"]


@pytest.mark.slow
def test_the_prompt_study_compares_a_schedule_with_its_control(prepared, config):
    write("cpu.yaml", f"base: {config}", "training: {epochs: 1, warmup: {epochs: 2}}")
    shown = shell("python -m tools.prompt_schedules --schedules asv-new-speeds", PYTHONPATH=str(ROOT)).out
    assert "| SV-EER on eval | Minus asv-new-speeds-without-prompts |" in shown
    assert float((ablations.EXPERIMENT / "asv-unprompted/cpu-minutes").read_text()) > 0
