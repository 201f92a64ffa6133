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
from sasvkit.kaldi.scores import read_scores
from sasvkit.kaldi.trials import read_key
from tools.bench.measure import SASVKIT, heading, process, show


def scores(exp: Path, name: str) -> dict[str, np.ndarray]:
    return {part: read_scores(exp / part / name / "scores").column() for part in ("asv", "cm", "fusion")}


def precisions(pack: Path, name: str) -> None:
    exact, threshold = scores(Path("exp"), name), sasvkit.load(pack).judge().threshold
    process([*SASVKIT, "export", "--exp", pack], Path())
    columns = ("ASV drift, mean", "largest", "CM drift, mean", "largest", "Decisions changed", "min a-DCF", "Seconds")
    heading(f"Against fp32 on {name}", "Precision", *columns)
    for precision in ("bf16", "int8"):
        seconds, _ = process([*SASVKIT, "score", f"data/{name}", "--exp", pack, "--precision", precision], Path())
        process([*SASVKIT, "fuse", "--exp", pack], Path())
        found = scores(pack, name)
        drifts = [float(how(np.abs(found[it] - exact[it]))) for it in ("asv", "cm") for how in (np.mean, np.max)]
        changed = np.mean((found["fusion"] > threshold) != (exact["fusion"] > threshold))
        files = ["--scores", pack / "fusion" / name / "scores", "--key", f"data/{name}/trials"]
        cost = json.loads(subprocess.check_output([*SASVKIT, "evaluate", "--json", *files]))["min_adcf"]
        show(precision, *drifts, f"{changed:.2%}", f"{cost:.4f}", seconds)


def verification(pack: Path, count: int) -> None:
    data, trials, system = DataDir.read(Path("data/dev")), read_key(Path("data/dev/trials")), sasvkit.load(pack)
    audio, listed = dict(zip(data.ids.to_pylist(), data.locations.to_pylist())), scores(Path("exp"), "dev")["fusion"]
    heading("verify on dev", "Trials", "Agree with the list", "ASV skipped", "Seconds", "Seconds with --all-scores")
    for label, name in enumerate(TRIAL_LABELS):
        rows = np.random.default_rng(0).choice(np.flatnonzero(trials.labels == label), count, replace=False)
        agreed, skipped, seconds = 0, 0, {False: 0.0, True: 0.0}
        for row in rows.tolist():
            system.enroll("claimed", audio[trials.enrol[row].as_py()], overwrite=True)
            decisions = []
            for all_scores in (False, True) if label == SPOOF else (False,):
                start = time.perf_counter()
                decisions.append(
                    system.verify(audio[trials.test[row].as_py()], speaker="claimed", all_scores=all_scores)
                )
                seconds[all_scores] += time.perf_counter() - start
            agreed += all(it.accepted == (listed[row] > it.threshold) for it in decisions)
            skipped += decisions[0].asv is None
        show(f"{count} {name}", agreed, skipped, seconds[False], seconds[True] or "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="eval", help="the set to score again; not dev, which holds the thresholds")
    parser.add_argument("--trials", type=int, default=12, help="of each class, for verify")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        process([*SASVKIT, "pack", pack := Path(folder) / "pack"], Path())
        print(f"The pack takes {sum(path.stat().st_size for path in pack.rglob('*')) / 1e6:.0f} MB.")
        verification(pack, options.trials)
        precisions(pack, options.set)


if __name__ == "__main__":
    main()
