"""What only a real GPU can show: that CUDA graphs and compiled kernels change no result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from sasvkit.models.front_end import batch_windows
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.runtime import CPU, Runtime
from sasvkit.training.prompted_layers import prompted_layers
from tests.models.support import build, relative_error
from tests.support import voice

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]


@pytest.mark.parametrize("compiled", [None, True])
def test_recorded_steps_give_the_cpus_gradients(backbone, compiled):
    gradients = []
    for runtime in (Runtime.choose("cuda", "fp32", compiled), CPU):
        network, encoder = build(backbone, "training.batch_size=2", task="cm", runtime=runtime)
        layers = prompted_layers(network.place(runtime), encoder, runtime)
        steps = []
        for take in range(3):  # each with other audio and other prompts
            batch = batch_windows(network.windowing, [voice(speaker, take) for speaker in range(2)])
            [gradient] = torch.autograd.grad(network(layers(batch))[1][:, 0].sum(), network.prompts.regular)
            network.prompts.regular.data *= 2
            steps.append(gradient.cpu())
        gradients.append(torch.stack(steps))
    assert relative_error(*gradients) < 1e-3


def test_threads_that_replay_graphs_get_their_own_recordings_scores(backbone):
    recordings = [voice(number % 8, number, samples=8000 * (1 + number % 3)) for number in range(60)]
    results = []
    for runtime in (Runtime.choose("cuda", "fp32", None), CPU):
        network, encoder = build(backbone, "audio={window: 8000, keep_pauses: true}", task="cm", runtime=runtime)
        runner = NetworkRunner({"cm": network}, encoder, runtime)
        with ThreadPoolExecutor(4) as pool:
            outputs = pool.map(runner, [[recording] for recording in recordings])
            results.append(np.concatenate([output["cm"].scores for output in outputs]))
    np.testing.assert_allclose(*results, atol=1e-4)
