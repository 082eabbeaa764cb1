// Stands in for libcuda.so.1. A kernel takes as many nanoseconds as its first argument says; a launch costs the host
// time, and waits spin, as real ones do. Streams run side by side.
#include <cuda.h>
#include <dlfcn.h>

#include <cstring>
#include <thread>
#include <utility>

#include "device.hpp"

std::atomic<void (*)(const stand_in::Activity&)> stand_in_observer{nullptr};

struct CUctx_st {};
struct CUmod_st {};
struct CUstream_st {
  std::uint32_t id = 7;
  std::atomic<stand_in::Nanos> busy_until{0};
};
struct CUgraph_st {
  stand_in::Nanos duration = 0;
};
struct CUfunc_st {
  std::string name;
};
struct CUevent_st {
  stand_in::Nanos passed_at = -1;
};

namespace {

using namespace stand_in;

constexpr Nanos kLatency = 4'000;
constexpr Nanos kLaunchCost = 3'000;
constexpr Nanos kDeepestQueue = 100'000'000;
constexpr std::size_t kBytesPerMicrosecond = 10'000;

CUctx_st the_context;
thread_local CUcontext current = nullptr;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
std::atomic<CUstream> captured{nullptr};
std::atomic<bool> is_capture_broken{false};
Nanos captured_ns = 0;
CUstream_st default_stream;

CUstream_st& stream_of(CUstream stream) { return stream != nullptr ? *stream : default_stream; }

void spin_until(Nanos time) {
  while (monotonic_now() < time) {
  }
}

// A query from a thread in the usual mode breaks a capture on any stream.
CUresult check_query() {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (captured == nullptr || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  is_capture_broken = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

void enqueue(Activity& activity, Nanos duration, CUstream handle = nullptr) {
  CUstream_st& stream = stream_of(handle);
  activity.stream = stream.id;
  activity.begin = std::max(monotonic_now() + kLatency, stream.busy_until.load());
  stream.busy_until = activity.end = activity.begin + duration;
  state().busy_until = std::max(state().busy_until.load(), activity.end);
}

void launch(Activity& activity, Nanos duration, CUstream stream) {
  spin_until(std::max(state().busy_until - kDeepestQueue, activity.called + kLaunchCost));
  const Nanos was_busy_until = state().busy_until;
  enqueue(activity, duration, stream);
  state().kernel_ns += std::max<Nanos>(activity.end - std::max(activity.begin, was_busy_until), 0);
}

CUresult finish(Activity activity) {
  activity.returned = monotonic_now();
  if (auto* observer = stand_in_observer.load()) observer(activity);
  return CUDA_SUCCESS;
}

}  // namespace

// The header renames these; a real driver has both names.
#undef cuDeviceGetUuid
#undef cuEventElapsedTime

extern "C" {

CUresult cuInit(unsigned int) {
  static const int once = [] {
    const char* path = std::getenv("CUDA_INJECTION64_PATH");
    void* tool = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
    return tool != nullptr ? reinterpret_cast<int (*)()>(dlsym(tool, "InitializeInjection"))() : 0;
  }();
  return once >= 0 ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  state().pid = getpid();
  *context = &the_context;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = current, CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* device) {
  return *device = 0, current != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

// It is NVML's last GPU.
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice) { return std::memset(uuid, 0xab, sizeof *uuid), CUDA_SUCCESS; }
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice) {
  return std::memset(uuid, has_quirk("slices") ? 0xcd : 0xab, sizeof *uuid), CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char* name, int room, CUdevice) {
  return std::strncpy(name, has_quirk("slices") ? "NVIDIA Test GPU MIG 1g.5gb" : "NVIDIA Test GPU", room), CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void*) { return *module = new CUmod_st, CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  return *function = new CUfunc_st{name}, CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  *address = bytes;
  state().bytes += static_cast<std::int64_t>(bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { return state().bytes -= static_cast<std::int64_t>(address), CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream stream, void** arguments, void**) {
  Activity activity{.call = Activity::Call::launch, .called = monotonic_now(), .kernel = function->name.c_str()};
  const Nanos duration = *static_cast<Nanos*>(arguments[0]);
  if (stream != nullptr && stream == captured) return captured_ns += duration, CUDA_SUCCESS;
  launch(activity, duration, stream);
  return finish(activity);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  return *ready = reinterpret_cast<CUgraphExec>(graph), CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  Activity activity{.call = Activity::Call::graph_launch, .called = monotonic_now()};
  launch(activity, reinterpret_cast<CUgraph>(graph)->duration, stream);
  return finish(activity);
}

CUresult cuStreamCreate(CUstream* stream, unsigned int) {
  static std::atomic<std::uint32_t> last_id{default_stream.id};
  return *stream = new CUstream_st{.id = ++last_id}, CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned int) {
  return *memory = std::malloc(bytes), check_query();
}

// The device's addresses are the host's here. The bytes arrive once the stream has got that far.
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  std::uint32_t number = 0;
  if (bytes != sizeof number || current == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(&number, reinterpret_cast<const void*>(from), bytes);  // NOLINT(performance-no-int-to-ptr)
  std::thread([to, number, at = stream_of(stream).busy_until.load()] {
    std::this_thread::sleep_for(std::chrono::nanoseconds(at - monotonic_now()));
    std::atomic_ref(*static_cast<std::uint32_t*>(to)) = number;
  }).detach();
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr, const void*, std::size_t bytes) {
  Activity activity{.call = Activity::Call::upload, .called = monotonic_now(), .bytes = bytes};
  enqueue(activity, static_cast<Nanos>(bytes / kBytesPerMicrosecond * 1000));
  spin_until(activity.end);
  return finish(activity);
}

CUresult cuStreamSynchronize(CUstream stream) {
  const Activity activity{.call = Activity::Call::synchronize, .called = monotonic_now()};
  spin_until(stream_of(stream).busy_until);
  return finish(activity);
}

CUresult cuStreamQuery(CUstream stream) {
  if (stream != nullptr && stream == captured) is_capture_broken = true;
  if (const CUresult status = check_query(); status != CUDA_SUCCESS) return status;
  return monotonic_now() >= stream_of(stream).busy_until ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventCreate(CUevent* event, unsigned int) { return *event = new CUevent_st, CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  event->passed_at = std::max(monotonic_now() + kLatency, stream_of(stream).busy_until.load());
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  if (const CUresult status = check_query(); status != CUDA_SUCCESS) return status;
  return monotonic_now() >= event->passed_at ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent from, CUevent to) {
  if (std::min(from->passed_at, to->passed_at) < 0) return CUDA_ERROR_INVALID_HANDLE;
  if (cuEventQuery(from) != CUDA_SUCCESS || cuEventQuery(to) != CUDA_SUCCESS) return CUDA_ERROR_NOT_READY;
  *milliseconds = static_cast<float>(to->passed_at - from->passed_at) / 1e6F;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return std::swap(*mode, capture_mode), CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = stream != nullptr && stream == captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return captured = stream, CUDA_SUCCESS; }

CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
  if (graph != nullptr) *graph = new CUgraph_st{std::exchange(captured_ns, 0)};
  captured = nullptr;
  return is_capture_broken.exchange(false) ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}
}
