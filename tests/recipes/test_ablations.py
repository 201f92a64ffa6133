from pathlib import Path

import pytest

from sasvkit.base.config_file import load_config
from tools.ablations import BRANCHES, ROWS, settings_of


def config_of(branch):
    return load_config(BRANCHES[branch].task, Path(BRANCHES[branch].recipe), settings_of(branch, seed=0))


@pytest.mark.parametrize("row", ROWS)
def test_each_row_is_a_whole_system(row):
    configs = [config_of(branch) for branch in ROWS[row]]
    assert [config.task for config in configs] in (["asv", "cm"], ["sasv"], ["asv", "cm", "sasv"])
    if configs[-1].model.reads_embeddings:
        assert list(configs[-1].model.inputs) == ROWS[row][:2]
