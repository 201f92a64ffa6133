"""From what each command cost on a sample to what it will cost on all of the data."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sasvkit.base.records import CommandCost


@dataclass
class Line:
    """One kind of work in the whole run."""

    stage: int
    work: str
    amount: str
    seconds: float


@dataclass
class Command:
    """The processes that ran one command side by side, as ranks or as a launcher's jobs."""

    processes: list[CommandCost]

    @property
    def slowest(self) -> CommandCost:
        return max(self.processes, key=lambda process: process.seconds)

    @property
    def name(self) -> str:
        return self.slowest.arguments[0]

    def option(self, name: str) -> str:
        arguments = self.slowest.arguments
        return arguments[arguments.index(name) + 1]

    @property
    def peak_bytes(self) -> int:
        return sum(process.peak_bytes for process in self.processes)

    @property
    def peak_gpu_bytes(self) -> int:
        return max(process.peak_gpu_bytes for process in self.processes)

    def seconds_an_item(self) -> dict[str, float]:
        """For each kind of work, in one process. A first loop also loads and compiles, so it counts only if alone."""
        by_work: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for work, items, seconds in self.slowest.loops:
            by_work[work].append((items, seconds))
        rates = {}
        for work, loops in by_work.items():
            counts, times = zip(*(loops[1:] or loops))
            rates[work] = sum(times) / sum(counts)
        return rates

    @property
    def fixed_seconds(self) -> float:
        """What does not grow with the data."""
        rates = self.seconds_an_item()
        return max(self.slowest.seconds - sum(rates[work] * items for work, items, _ in self.slowest.loops), 0)


def read_commands(folder: Path) -> list[Command]:
    """In the order in which they ended."""
    side_by_side: dict[tuple[str, ...], list[CommandCost]] = defaultdict(list)
    for path in sorted(folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns):
        cost = CommandCost.require(path)
        shared = cost.arguments[: cost.arguments.index("--job")] if "--job" in cost.arguments else cost.arguments
        side_by_side[tuple(shared)].append(cost)
    return [Command(processes) for processes in side_by_side.values()]


# A command and one kind of its work → what to call that, the number of items in the whole run, and their unit.
Amount = Callable[[Command, str], tuple[str, float, str]]
STEPS = "steps"  # every process takes each of them; other items are shared out


def lines_of(stage: int, commands: list[Command], amount: Amount) -> list[Line]:
    lines = [Line(stage, "start, load and write", "", sum(command.fixed_seconds for command in commands))]
    for command in commands:
        for work, seconds in command.seconds_an_item().items():
            title, count, unit = amount(command, work)
            sharers = 1 if unit == STEPS else len(command.processes)
            if count:
                lines.append(Line(stage, title, f"{round(count):,} {unit}", seconds * count / sharers))
    return lines
