"""Makes a CPU build of torch look as if it ran on the stand-in driver. It has the names of gpu_check/real_gpu.py."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

DEVICE = "cpu"
TOTAL = 16 << 30

cuda = ctypes.CDLL("libcuda.so.1")
_context, _kernel = ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(_context), 0)
cuda.cuCtxSetCurrent(_context)
cuda.cuModuleGetFunction(ctypes.byref(_kernel), None, b"volta_sgemm_128x64_nn")
_allocated = 0


def work(milliseconds):
    time = ctypes.c_int64(int(milliseconds * 1e6))
    cuda.cuLaunchKernel(_kernel, 1, 1, 1, 1, 1, 1, 0, None, ctypes.byref(ctypes.pointer(time)), None)


def allocate(size):
    address = ctypes.c_uint64()
    cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
    return address


def keep(size):
    global _allocated
    if _allocated + size > TOTAL:
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 4096.00 GiB.")
    allocate(size)
    _allocated += size


@contextlib.contextmanager
def capture():
    side = ctypes.c_void_p(64)
    cuda.cuStreamBeginCapture_v2(side, 0)
    yield
    assert cuda.cuStreamEndCapture(side, None) == 0, "the capture was broken"


def _counters(_device):
    amounts = {"allocated_bytes": _allocated, "reserved_bytes": _allocated + (64 << 20)}
    return {name: {"all": {"current": size, "peak": size}} for name, size in amounts.items()}


if torch := sys.modules.get("torch"):

    class Result(torch.Tensor):
        """To read it waits for the stream."""

        __torch_function__ = torch._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            cuda.cuStreamSynchronize(None)
            return 0.0

    result = torch.Tensor._make_wrapper_subclass(Result, ())
    torch.Tensor.is_cuda = True
    torch.cuda.is_initialized = lambda: True
    torch.cuda.current_device = lambda: 0
    torch.cuda.device_count = lambda: 1
    torch.cuda.current_stream = lambda: SimpleNamespace(cuda_stream=0)
    torch.cuda.get_device_properties = lambda _device: SimpleNamespace(total_memory=TOTAL)
    torch.cuda.memory_stats_as_nested_dict = _counters
