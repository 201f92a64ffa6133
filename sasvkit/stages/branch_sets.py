"""The sets that a branch trains and validates on: the main corpus's, and those in the config's `corpora`."""

from dataclasses import dataclass
from pathlib import Path

from sasvkit.base.config import Config, CorpusConfig
from sasvkit.base.errors import SasvkitError
from sasvkit.experiment.folder import DATA_ROOT, Experiment
from sasvkit.training.weighted_sets import WeightedPath

MAIN_SETS = ("train", "dev")


@dataclass
class BranchSets:
    """Relative paths start from the folder that holds data/."""

    train: list[WeightedPath]
    dev: list[WeightedPath]

    @classmethod
    def main(cls) -> BranchSets:
        return cls([WeightedPath(DATA_ROOT / "train")], [WeightedPath(DATA_ROOT / "dev")])

    @classmethod
    def of(cls, config: Config) -> BranchSets:
        corpora = corpora_of(config)
        by_use: dict[str, list[WeightedPath]] = {}
        for name in MAIN_SETS:
            main = corpora.pop(name, CorpusConfig())
            by_use[name] = [WeightedPath(DATA_ROOT / name, main.weight)]
        for name, corpus in corpora.items():
            folder = Path(corpus.path) if corpus.path and _is_prepared(corpus) else DATA_ROOT / name
            by_use[corpus.use].append(WeightedPath(folder, corpus.weight))
        return cls(**by_use)

    @classmethod
    def remembered(cls, experiment: Experiment, branch: str) -> BranchSets | None:
        """The sets of the branch's last `train-branch`."""
        stored = experiment.choices.sets_by_branch.get(branch)
        if stored is None:
            return None
        train = [WeightedPath(experiment.follow(pointer), weight) for pointer, weight in stored.train]
        dev = [WeightedPath(experiment.follow(pointer), weight) for pointer, weight in stored.dev]
        return cls(train, dev)

    @property
    def is_plain(self) -> bool:
        """Whether there is one set of each kind, without a weight."""
        return [weight for _, weight in [*self.train, *self.dev]] == [1, 1]

    def seen_from(self, workdir: Path) -> BranchSets:
        """The same sets, each under one spelling: relative if it lies in `workdir`, and else absolute."""
        root = workdir.resolve()

        def respell(given: WeightedPath) -> WeightedPath:
            path = (root / given.path).resolve()
            return WeightedPath(path.relative_to(root) if path.is_relative_to(root) else path, given.weight)

        return BranchSets([*map(respell, self.train)], [*map(respell, self.dev)])

    def options(self) -> list[str]:
        """For `train-branch`."""
        return [*(f"--train={given}" for given in self.train), *(f"--dev={given}" for given in self.dev)]


def corpora_of(config: Config) -> dict[str, CorpusConfig]:
    """The entries of `corpora` that are meant for the config's task."""
    return {name: corpus for name, corpus in config.corpora.items() if corpus and config.task in corpus.tasks}


def _is_prepared(corpus: CorpusConfig) -> bool:
    return corpus.path is None or (corpus.kind is None and Path(corpus.path, "wav.scp").is_file())


def preparation(name: str, corpus: CorpusConfig) -> list[str]:
    """The arguments of `prepare-data` for a corpus; none if it is a data directory already."""
    options = [f"--{key}={getattr(corpus, key)}" for key in ("audio", "label", "subset") if getattr(corpus, key)]
    if corpus.trim_silence:
        options.append("--trim-silence")
    if corpus.path is None or _is_prepared(corpus):
        if options or corpus.kind:
            raise SasvkitError(
                f"corpora.{name} says how to prepare a corpus, but names none; give its folder or protocol as `path`."
            )
        return []
    path = Path(corpus.path)
    if not path.exists():
        raise SasvkitError(f"corpora.{name}.path: {path} does not exist; check the path.")
    kind = corpus.kind or ("cm-protocol" if path.is_file() else "cm-folder")
    return [kind, str(path), f"--name={name}", *options]
