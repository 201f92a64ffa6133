"""A GPU for machines without one. Its tensors are on cuda:0 as far as torch can tell, and the CPU does their sums.

So CUDA's own autocast rules apply, and an operator that mixes devices or dtypes fails as it would on a GPU. It changes
torch for good, so use it in a process of its own, with one_device.cpp in LD_PRELOAD.
"""

import ctypes
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

GPU = torch.device("cuda", 0)
COPIES = ("aten::_to_copy", "aten::copy_")
TAKES_CPU_INDICES = ("aten::index", "aten::index_put", "aten::index_put_", "aten::_index_put_impl_")
tally = SimpleNamespace(operators=0, waits=0)  # a wait is a value that the host asks of the GPU


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=GPU, **layout)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()


def _refuse_mixed_devices(operator, tensors):
    """Like a GPU's kernels, these take a CPU tensor only if it is a single number."""
    strays = [tensor for tensor in tensors if not isinstance(tensor, GpuTensor) and tensor.ndim]
    if strays and operator._schema.name not in COPIES + TAKES_CPU_INDICES:
        raise RuntimeError(f"{operator} mixes a GPU's tensors with one on {strays[0].device}")


def _run(operator, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    reads_gpu = any(isinstance(tensor, GpuTensor) for tensor in tensors)
    writes_gpu = kwargs["device"].type == "cuda" if kwargs.get("device") else reads_gpu
    if not (reads_gpu or writes_gpu):
        return operator(*args, **kwargs)
    if reads_gpu:
        _refuse_mixed_devices(operator, tensors)
    tally.operators += 1
    tally.waits += not writes_gpu or operator._schema.name in ("aten::_local_scalar_dense", "aten::nonzero")
    cpu_args, cpu_kwargs = tree_map_only(GpuTensor, lambda tensor: tensor.held, (args, kwargs))
    if kwargs.get("device"):
        cpu_kwargs["device"] = torch.device("cpu")
    results = operator(*cpu_args, **cpu_kwargs)
    if not writes_gpu:
        return results
    return return_and_correct_aliasing(operator, args, kwargs, tree_map_only(torch.Tensor, GpuTensor, results))


class _EveryOperator(TorchDispatchMode):
    """It also sees the operators that make a first tensor on the GPU."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})


@contextmanager
def pretend_gpu():
    ctypes.CDLL(None).register_one_device()
    torch.version.cuda = None  # there are no kernels to check, and no CUDA graphs
    torch._C._set_only_lift_cpu_tensors(True)  # `torch.tensor(..., device=...)` then copies from the CPU
    torch.__future__.set_swap_module_params_on_conversion(True)
    answers = {"is_available": True, "is_bf16_supported": True, "device_count": 1, "current_device": 0}
    for name, answer in (answers | {"_lazy_init": None, "set_device": None}).items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.Tensor.pin_memory = lambda tensor: tensor
    torch.backends.cudnn.enabled = False
    with _EveryOperator(), sdpa_kernel(SDPBackend.MATH), torch.autograd.set_multithreading_enabled(False):
        yield
