from pathlib import Path

import pytest

from sasvkit.base.config_file import load_config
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
