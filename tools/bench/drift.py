"""How far bf16 and int8 move a trained system's results, and what verify's skipped ASV pass saves.

Run it in a recipe folder after stage 5. It works on a pack in a temporary folder and changes nothing here.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import sasvkit
from sasvkit.base.labels import SPOOF, TRIAL_LABELS
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.scores import read_own_scores
from sasvkit.kaldi.trials import read_key
from tools.bench.measure import SASVKIT, print_heading, print_row, run_process

EXPERIMENT = Path("exp")


def stored_scores(experiment: Path, set_name: str) -> dict[str, np.ndarray]:
    parts = ("asv", "cm", "fusion")
    return {part: read_own_scores(experiment / part / set_name / "scores").column() for part in parts}


def min_adcf(experiment: Path, set_name: str) -> float:
    files = ["--scores", experiment / "fusion" / set_name / "scores", "--key", f"data/{set_name}/trials"]
    return json.loads(subprocess.check_output([*SASVKIT, "evaluate", "--json", *files]))["min_adcf"]


def compare_precisions(pack: Path, set_name: str) -> None:
    exact = stored_scores(EXPERIMENT, set_name)
    threshold = sasvkit.load(pack).judge().threshold
    run_process([*SASVKIT, "export", "--exp", pack])
    columns = ("ASV drift, mean", "largest", "CM drift, mean", "largest", "Decisions changed", "min a-DCF", "Seconds")
    print_heading(f"Against fp32 on {set_name}", "Precision", *columns)
    for precision in ("bf16", "int8"):
        cost = run_process([*SASVKIT, "score", f"data/{set_name}", "--exp", pack, "--precision", precision])
        run_process([*SASVKIT, "fuse", "--exp", pack])
        reduced = stored_scores(pack, set_name)
        drifts = []
        for task in ("asv", "cm"):
            drift = np.abs(reduced[task] - exact[task])
            drifts += [float(drift.mean()), float(drift.max())]
        changed = np.mean((reduced["fusion"] > threshold) != (exact["fusion"] > threshold))
        print_row(precision, *drifts, f"{changed:.2%}", f"{min_adcf(pack, set_name):.4f}", cost.seconds)


def timed_verify(system: sasvkit.System, audio: str, all_scores: bool) -> tuple[sasvkit.Decision, float]:
    start = time.perf_counter()
    decision = system.verify(audio, speaker="claimed", all_scores=all_scores)
    return decision, time.perf_counter() - start


def compare_verify(pack: Path, count: int) -> None:
    """Verify `count` dev trials of each class, and check the decisions against the scored list."""
    system = sasvkit.load(pack)
    data, trials = DataDir.read(Path("data/dev")), read_key(Path("data/dev/trials"))
    audio = dict(zip(data.ids.to_pylist(), data.locations.to_pylist()))
    listed_scores = stored_scores(EXPERIMENT, "dev")["fusion"]
    columns = ("Trials", "Agree with the list", "ASV skipped", "Seconds", "Seconds with --all-scores")
    print_heading("verify on dev", *columns)
    for label, class_name in enumerate(TRIAL_LABELS):
        rows = np.random.default_rng(0).choice(np.flatnonzero(trials.labels == label), count, replace=False)
        agreed = skipped = 0
        total_seconds = total_seconds_with_all_scores = 0.0
        for row in rows.tolist():
            system.enroll("claimed", audio[trials.enrol[row].as_py()], overwrite=True)
            test = audio[trials.test[row].as_py()]
            decision, seconds = timed_verify(system, test, all_scores=False)
            total_seconds += seconds
            skipped += decision.asv is None
            verdicts = {decision.accepted, bool(listed_scores[row] > decision.threshold)}
            if label == SPOOF:  # only spoofs are expected to skip the ASV pass
                decision, seconds = timed_verify(system, test, all_scores=True)
                total_seconds_with_all_scores += seconds
                verdicts.add(decision.accepted)
            agreed += len(verdicts) == 1
        print_row(f"{count} {class_name}", agreed, skipped, total_seconds, total_seconds_with_all_scores or "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="eval", help="the set to score again; not dev, which holds the thresholds")
    parser.add_argument("--trials", type=int, default=12, help="of each class, for verify")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        pack = Path(folder) / "pack"
        run_process([*SASVKIT, "pack", pack])
        megabytes = sum(path.stat().st_size for path in pack.rglob("*")) / 1e6
        print(f"The pack takes {megabytes:.0f} MB.")
        compare_verify(pack, options.trials)
        compare_precisions(pack, options.set)


if __name__ == "__main__":
    main()
