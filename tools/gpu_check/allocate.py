"""Keeps 512 MiB of VRAM in a region, which holds 1,024 more for a moment. It prints what the region saw as JSON."""

import ctypes
import json
import time

import stallwatch

cuda = ctypes.CDLL("libcuda.so.1")
context, kept, brief = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_uint64()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)

with stallwatch.memory.region("model_load") as region:
    cuda.cuMemAlloc_v2(ctypes.byref(kept), ctypes.c_size_t(512 << 20))
    cuda.cuMemAlloc_v2(ctypes.byref(brief), ctypes.c_size_t(1024 << 20))
    time.sleep(0.3)
    cuda.cuMemFree_v2(brief)

figures = {"delta_mib": region.vram_delta_mib, "peak_mib": region.vram_peak_mib, "after_mib": region.after.vram_mib}
print(json.dumps({**figures, "scope": region.vram_scope, "text": region.format()}))
