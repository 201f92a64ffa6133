import numpy as np
import pytest
import pywt
import torch

from sasvkit.base.config import PromptConfig
from sasvkit.models.prompts import Prompts, haar


def pywt_bands(maps):
    transformed = []
    for one in maps.detach().numpy():
        approximation, details = pywt.dwt2(one, "haar")
        transformed.append(np.stack([approximation, *details]).reshape(one.shape))
    return torch.tensor(np.stack(transformed))


def test_the_haar_step_is_pywt_dwt2():
    maps = torch.randn(3, 8, 1024, dtype=torch.float64)
    torch.testing.assert_close(haar(maps), pywt_bands(maps))


def test_transformed_wavelet_prompts_come_before_the_regular_ones():
    prompts = Prompts(PromptConfig(), layers=3, width=64).eval()
    assert prompts.wavelet.shape == (3, 8, 64) and prompts.regular.shape == (3, 15, 64)
    torch.testing.assert_close(prompts(), torch.cat([pywt_bands(prompts.wavelet), prompts.regular], dim=1))


def test_prompts_start_uniform_in_the_given_range():
    for bank in Prompts(PromptConfig(), layers=3, width=1024).parameters():
        assert (bank.min().item(), bank.max().item()) == pytest.approx((-0.0541, 0.0541), abs=1e-4)


def test_dropout_follows_the_haar_step():
    prompts = Prompts(PromptConfig(regular=0), layers=3, width=1024)
    whole, dropped = prompts.eval()(), prompts.train()()
    kept = dropped != 0
    assert kept.float().mean().item() == pytest.approx(0.9, abs=0.01)
    torch.testing.assert_close(dropped[kept], whole[kept] / 0.9)
