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
_kept = []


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
    side = ctypes.c_void_p()
    cuda.cuStreamCreate(ctypes.byref(side), 1)
    cuda.cuStreamBeginCapture_v2(side, 0)
    yield
    assert cuda.cuStreamEndCapture(side, None) == 0, "the capture was broken"


def _counters(_device):
    amounts = {"allocated_bytes": _allocated, "reserved_bytes": _allocated + (64 << 20)}
    return {name: {"all": {"current": size, "peak": size}} for name, size in amounts.items()}


class _DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
    )


def _put_numbers_on_the_gpu(torch):
    """DLPack says that each single number, such as a loss, is on a GPU, so it is read as on a real one."""
    python, name = ctypes.pythonapi, b"dlpack_exchange_api"
    python.PyCapsule_GetPointer.restype, python.PyCapsule_New.restype = ctypes.c_void_p, ctypes.py_object
    real = python.PyCapsule_GetPointer(ctypes.py_object(torch.Tensor.__dlpack_c_exchange_api__), name)
    table = (ctypes.c_void_p * 7).from_buffer_copy(ctypes.string_at(real, 56))
    view_type = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(_DlTensor))
    real_view = view_type(table[5])

    @view_type
    def view(tensor, out):
        status = real_view(tensor, out)
        if status == 0 and out.contents.ndim == 0:
            out.contents.device_type, out.contents.device = 2, 0
        return status

    default_stream = ctypes.PYFUNCTYPE(ctypes.c_int)(lambda: 0)
    table[5], table[6] = (ctypes.cast(each, ctypes.c_void_p) for each in (view, default_stream))
    _kept.extend([table, view, default_stream, name])
    torch.Tensor.__dlpack_c_exchange_api__ = python.PyCapsule_New(table, name, None)
    if batches := sys.modules.get("_stallwatch.hooks.training.batches"):
        batches.install(torch)


class _Engine:
    """Runs each backward pass on a thread that is not Python's, as torch does for a GPU."""

    def __init__(self, engine):
        self.queue_callback, self._engine = engine.queue_callback, engine

    def run_backward(self, *args, **keywords):
        results, thread, libc = [], ctypes.c_ulong(), ctypes.CDLL(None)

        @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
        def run(_):
            cuda.cuCtxSetCurrent(_context)
            results.append(self._engine.run_backward(*args, **keywords))

        libc.pthread_create(ctypes.byref(thread), None, run, None)
        libc.pthread_join(thread, None)
        return results[0]


if torch := sys.modules.get("torch"):

    class Result(torch.Tensor):
        """To read it waits for the stream."""

        __torch_function__ = torch._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            cuda.cuStreamSynchronize(None)
            return 0.0

    result = torch.Tensor._make_wrapper_subclass(Result, ())
    _put_numbers_on_the_gpu(torch)
    torch.autograd.Variable._execution_engine = _Engine(torch.autograd.Variable._execution_engine)
    torch.Tensor.is_cuda = True
    torch.cuda.is_initialized = lambda: True
    torch.cuda.current_device = lambda: 0
    torch.cuda.device_count = lambda: 1
    torch.cuda.current_stream = lambda: SimpleNamespace(cuda_stream=0)
    torch.cuda.get_device_properties = lambda _device: SimpleNamespace(total_memory=TOTAL)
    torch.cuda.memory_stats_as_nested_dict = _counters
