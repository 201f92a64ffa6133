"""One loaded System, as a web server would use it."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sasvkit
from tests.support import RATE, run, save, voice

PRECISIONS = ["fp32", pytest.param("int8", marks=pytest.mark.slow)]


def loaded(precision):
    if precision == "int8":
        run("export")
    return sasvkit.load(precision=precision)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_threads_get_the_results_that_they_would_get_alone(finished, precision):
    system = loaded(precision)  # its models are yet to be loaded, by whichever thread comes first

    def jobs(system, number):
        name, own, other = f"speaker{number}", voice(number % 8, 0), voice(number % 8, 1, number % 3 == 0, 12_000)
        system.enroll(name, own, RATE, overwrite=True)
        decision = system.verify(other, speaker=name, sample_rate=RATE, all_scores=True)
        nearest = [candidate.asv for candidate in system.identify(own, RATE, top=1).candidates]
        return decision.asv, decision.cm, system.screen(other, RATE).score, *nearest

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(jobs, [system] * 24, range(24)))
    assert system.speakers.count() == 24
    alone = sasvkit.load(precision=precision)
    for number, found in enumerate(together):
        assert found == pytest.approx(jobs(alone, number), abs=1e-5)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="the memory is read as on Linux")
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_memory_stays_flat_over_ten_thousand_calls(finished, precision):
    system = loaded(precision)
    system.enroll("ann", voice(1, 0), RATE)
    files = [save(f"{length}.wav", voice(1, 1, samples=length)).read_bytes() for length in range(6000, 8000, 20)]
    jobs = [lambda audio: system.verify(audio, speaker="ann"), system.screen, system.identify]
    sizes = []
    for call in range(10_000):
        jobs[call % len(jobs)](files[call % len(files)])
        if call in (999, 9999):
            sizes.append(resident_bytes())
    assert sizes[1] - sizes[0] < 5e6  # a leak of one small array a call would be more
