import pytest

SHORT = "--set training.epochs=2 --set training.warmup.epochs=2 --set runtime.checkpoint_seconds=0"


@pytest.fixture
def train(prepared, config):
    """`train(branch)` is the command for a short run that saves a checkpoint after every step."""

    def command(branch="cm"):
        return f"train-branch --branch {branch} --config {config} {SHORT}"

    return command
