import pytest

from tests.support import refusal, run, save, shell, voice, write


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("score trials --data a --data b", "--data"),
        ("train-branch --branch asv --branch cm", "--branch"),
        ("evaluate --scores a --key b --key=c", "--key"),
        ("info --exp a --exp b", "--exp"),
        ("verify --speaker ann --speaker bob a.wav", "--speaker"),
        ("score trials --compile --no-compile", "--compile"),
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(command, option):
    assert f"{option} is given 2 times" in refusal(command)


def test_repeatable_options_and_flags_may_be_given_twice():
    assert (
        run("config --set model.layers=3 --set training.seed=7 --get model.layers --get training.seed").out == "3\n7\n"
    )
    write("scores", "a b 0.9 target", "a c 0.1 nontarget")
    assert run("evaluate --scores scores --json --json").json


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ("system.fusion=prodcut", "system.fusion: unknown method 'prodcut'"),
        ("system.as_norm=300", "needs ASV cosines"),
        ("system.branches=[asv,extra]", "'extra' has no task"),
        ("system.branches=[fusion:cm]", "cannot name a branch"),
    ],
)
def test_a_mistake_for_a_later_stage_is_refused_before_training(settings, advice):
    assert advice in refusal("train-branch --branch asv --set", settings)
    assert advice in refusal("config --set", settings)


@pytest.mark.usefixtures("finished")
@pytest.mark.slow
def test_the_exit_status_survives_a_reader_that_leaves():
    verify = f"sasvkit verify --json --enroll {save('a.wav', voice(1, 0))} {save('b.wav', voice(1, 1))}"
    assert shell(f"set -o pipefail; {verify} | true").err == ""


def test_help_imports_nothing_heavy():
    imported = shell("python -X importtime -m sasvkit --help").err
    assert "typer" in imported
    assert not {"torch", "numpy", "pydantic", "pyarrow"} & {line.split()[-1] for line in imported.splitlines()}
