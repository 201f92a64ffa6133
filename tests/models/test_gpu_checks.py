import pytest
import torch

from sasvkit.base.errors import SasvkitError
from sasvkit.models.gpu_checks import require_kernels
from sasvkit.models.runtime import Runtime
from tests.support import write

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


def test_a_gpu_that_torch_does_not_see_is_not_passed_over(monkeypatch, tmp_path):
    write("nvidia-smi", "#!/bin/sh", "echo 'GPU 0: Tesla T4 (UUID: GPU-1)'").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SasvkitError, match=r"\(Tesla T4\).*pip install .*torch==2.*/cu126"):
        Runtime.choose()
    assert not Runtime.choose("cpu").on_gpu
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not Runtime.choose().on_gpu


@pytest.mark.parametrize(
    ("built", "capability", "wheel"),
    [(CUDA_13, (7, 0), "cu126"), (CUDA_12, (10, 0), "cu130"), (CUDA_13, (8, 9), None), (CUDA_13, (13, 0), None)],
)
def test_a_gpu_needs_kernels_of_its_generation(built, capability, wheel, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "card")
    if wheel is None:
        assert require_kernels(0) is None
    else:
        with pytest.raises(SasvkitError, match=f"no kernels for the card.*{wheel}"):
            require_kernels(0)


def test_compilation_without_a_compiler_is_refused_at_once(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(SasvkitError, match="needs a compiler"):
        Runtime.choose("cpu", compile=True)
    assert not Runtime.choose("cpu", compile="auto").compiled
