"""Which AS-norm cohort a branch scores with: the one asked for, or else the one that it has used before."""

from dataclasses import dataclass
from pathlib import Path

from sasvkit.base.records import CohortStamp, FusionRecord, ScoreStamp
from sasvkit.branches.interface import Branch
from sasvkit.experiment.extraction import Extractor
from sasvkit.experiment.folder import DATA_ROOT, Experiment
from sasvkit.experiment.freshness import Freshness, cohort_state
from sasvkit.experiment.locating import locate_cohort
from sasvkit.experiment.scored_set import ScoredSet, scored_sets
from sasvkit.kaldi.datadir import DataDir
from sasvkit.scoring.as_norm import Cohort

DEFAULT_COHORT = DATA_ROOT / "train"


@dataclass(frozen=True)
class CohortRequest:
    """AS-norm with the `top` nearest speakers of the data directory `folder`."""

    top: int
    folder: Path


@dataclass
class StampedCohort:
    cohort: Cohort
    stamp: CohortStamp


def earlier_cohort(
    experiment: Experiment, branch: Branch, own: ScoreStamp | None
) -> StampedCohort | CohortRequest | None:
    """The cohort of the list's `own` earlier scores, or else that of dev's. A stale one is to be made again."""
    fusion = FusionRecord.read(experiment.fusion_path)
    names = scored_sets(branch.folder)
    if own is None and not names:
        return _packed_cohort(experiment, branch, fusion)
    dev = fusion.dev.name if fusion and fusion.dev.name in names else None
    stamp = own or ScoredSet(experiment, branch, dev or names[0]).stamp
    if stamp.cohort is None:
        return None
    cohort = Cohort.read(branch.folder, stamp.cohort.name)
    if stamp.branch != branch.digest or Freshness(experiment).cohort_changed(stamp):
        return CohortRequest(cohort.top, experiment.follow(stamp.cohort.data))
    return StampedCohort(cohort, stamp.cohort)


def _packed_cohort(experiment: Experiment, branch: Branch, fusion: FusionRecord | None) -> StampedCohort | None:
    """A pack holds the cohort that its thresholds were fitted with, but not the cohort's audio."""
    fused = fusion.branches.get(branch.name) if fusion else None
    if fused is None or fused.cohort is None or fused.digest != branch.digest:
        return None
    stamp = CohortStamp(audio=None, data=experiment.pointer(branch.folder), name=fused.cohort)
    return StampedCohort(Cohort.read(branch.folder, fused.cohort), stamp)


def make_cohort(
    extractor: Extractor, branch: Branch, data: DataDir, top: int, earlier: CohortStamp | None
) -> StampedCohort:
    """One mean embedding for each speaker with bona fide speech in `data`."""
    rows = locate_cohort(data).rows
    speakers = data.column("utt2spk").take(rows)
    [vectors] = extractor.vectors([branch], data, rows)
    cohort = Cohort.of(vectors, speakers, top)
    audio = cohort_state(data).stamp(earlier)
    pointer = extractor.experiment.pointer(data.path)
    return StampedCohort(cohort, CohortStamp(audio=audio.audio, content=audio.content, data=pointer, name=cohort.name))
