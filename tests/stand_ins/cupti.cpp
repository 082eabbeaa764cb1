// Stands in for libcupti.so.13. It has one subscriber, and gives its records late and out of order.
// Its quirks: new_cupti, first_cupti_13, drops, no_memory, monotonic.
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_version.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <array>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "device.hpp"

namespace {

using namespace stand_in;

struct Pending {
  Activity activity;
  std::uint32_t correlation = 0;
  std::uint32_t thread = 0;
  bool with_call = false;
  bool with_work = false;
};

// Never freed: a tool flushes as the program exits.
struct Tracing {
  std::mutex mutex;
  bool has_subscriber = false;
  bool numbers_threads_as_the_system = false;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  std::set<CUpti_CallbackId> muted;
  std::vector<Pending> pending;
  std::uint32_t calls = 0;
  std::uint8_t* buffer = nullptr;
  std::size_t room = 0;
};
Tracing& tracing = *new Tracing;  // NOLINT(bugprone-throwing-static-initialization)

std::size_t size_of(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) return sizeof(CUpti_ActivityKernel11);
  if (kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) return sizeof(CUpti_ActivityGraphTrace2);
  return kind == CUPTI_ACTIVITY_KIND_MEMCPY ? sizeof(CUpti_ActivityMemcpy6) : sizeof(CUpti_ActivityAPI);
}

// The first four are in the order of Activity::Call.
constexpr std::array<std::pair<CUpti_CallbackId, const char*>, 5> kCalls{{
    {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "cuLaunchKernel"},
    {CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoD_v2, "cuMemcpyHtoD_v2"},
    {CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize, "cuStreamSynchronize"},
    {CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, "cuGraphLaunch"},
    {CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, "cuCtxGetCurrent"},
}};

CUpti_CallbackId id_of(Activity::Call call) { return kCalls[std::to_underlying(call)].first; }
Nanos clock_offset() { return has_quirk("monotonic") ? 0 : stallwatch::unix_time_of(0); }

void take_buffer() {
  std::size_t most = 0;
  tracing.request(&tracing.buffer, &tracing.room, &most);
  if (tracing.buffer == nullptr || reinterpret_cast<std::uintptr_t>(tracing.buffer) % 8 != 0) std::abort();
}

void observe(const Activity& activity) {
  const std::scoped_lock lock(tracing.mutex);
  const auto kind = activity.call == Activity::Call::launch   ? CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
                    : activity.call == Activity::Call::upload ? CUPTI_ACTIVITY_KIND_MEMCPY
                                                              : CUPTI_ACTIVITY_KIND_GRAPH_TRACE;
  const Pending pending{
      .activity = activity,
      .correlation = ++tracing.calls,
      .thread =
          static_cast<std::uint32_t>(tracing.numbers_threads_as_the_system ? syscall(SYS_gettid) : pthread_self()),
      .with_call = tracing.kinds.contains(CUPTI_ACTIVITY_KIND_DRIVER) && !tracing.muted.contains(id_of(activity.call)),
      .with_work = activity.end != 0 && tracing.kinds.contains(kind)};
  if (!pending.with_call && !pending.with_work) return;
  if (tracing.buffer == nullptr) take_buffer();
  tracing.pending.push_back(pending);
}

class Delivery {
 public:
  void add(const Pending& pending) {
    const Activity& activity = pending.activity;
    const bool has_run = activity.end <= monotonic_now() && !has_quirk("no_memory");
    const auto fill = [&](auto record) {
      record.start = has_run ? activity.begin + offset_ : 0;
      record.end = has_run ? activity.end + offset_ : 0;
      record.streamId = activity.stream;
      record.correlationId = pending.correlation;
      put(record);
    };
    if (pending.with_work && activity.call == Activity::Call::launch)
      fill(CUpti_ActivityKernel11{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = activity.kernel});
    if (pending.with_work && activity.call == Activity::Call::graph_launch)
      fill(CUpti_ActivityGraphTrace2{.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE});
    if (pending.with_work && activity.call == Activity::Call::upload) {
      fill(CUpti_ActivityMemcpy6{.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                 .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                                 .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                                 .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                                 .bytes = activity.bytes});
    }
    if (!pending.with_call) return;
    put(CUpti_ActivityAPI{.kind = CUPTI_ACTIVITY_KIND_DRIVER,
                          .cbid = id_of(activity.call),
                          .start = static_cast<std::uint64_t>(activity.called + offset_),
                          .end = static_cast<std::uint64_t>(activity.returned + offset_),
                          .threadId = pending.thread,
                          .correlationId = pending.correlation});
  }

  void hand_over() {
    if (tracing.buffer != nullptr)
      tracing.complete(nullptr, 0, std::exchange(tracing.buffer, nullptr), tracing.room, std::exchange(used_, 0));
  }

 private:
  void put(const auto& record) {
    if (used_ + sizeof record > tracing.room) hand_over();
    if (tracing.buffer == nullptr) take_buffer();
    std::memcpy(tracing.buffer + used_, &record, sizeof record);
    used_ += sizeof record;
  }

  std::size_t used_ = 0;
  Nanos offset_ = clock_offset();
};

}  // namespace

extern "C" {

CUptiResult cuptiGetVersion(std::uint32_t* version) {
  return *version = has_quirk("new_cupti")        ? 140000
                    : has_quirk("first_cupti_13") ? 130000
                                                  : CUPTI_API_VERSION,
         CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*) {
  const std::scoped_lock lock(tracing.mutex);
  return std::exchange(tracing.has_subscriber, true) ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  const std::scoped_lock lock(tracing.mutex);
  return tracing.has_subscriber = false, CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, std::uint32_t id, const char** name) {
  const auto* call = std::ranges::find(kCalls, id, &std::pair<CUpti_CallbackId, const char*>::first);
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || call == kCalls.end()) return CUPTI_ERROR_INVALID_PARAMETER;
  return *name = call->second, CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(std::uint64_t* time) {
  return *time = static_cast<std::uint64_t>(monotonic_now() + clock_offset()), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, std::uint8_t enables) {
  const std::scoped_lock lock(tracing.mutex);
  if (enables == 0) tracing.muted.insert(id);
  if (enables != 0) tracing.muted.erase(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  const std::scoped_lock lock(tracing.mutex);
  return tracing.numbers_threads_as_the_system = type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  const std::scoped_lock lock(tracing.mutex);
  tracing.request = request;
  tracing.complete = complete;
  stand_in_observer = observe;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) std::abort();  // it would serialize the job's kernels
  const std::scoped_lock lock(tracing.mutex);
  if (tracing.request == nullptr) return CUPTI_ERROR_NOT_INITIALIZED;
  if (kind == CUPTI_ACTIVITY_KIND_DRIVER) tracing.muted.clear();
  return tracing.kinds.insert(kind), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  const std::scoped_lock lock(tracing.mutex);
  return tracing.kinds.erase(kind), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(std::uint32_t flags) {
  const std::scoped_lock lock(tracing.mutex);
  const bool is_waiting =
      std::ranges::any_of(tracing.pending, [](const Pending& each) { return each.activity.end > monotonic_now(); });
  if (is_waiting && flags != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return CUPTI_SUCCESS;
  Delivery delivery;
  for (; !tracing.pending.empty(); tracing.pending.pop_back()) delivery.add(tracing.pending.back());
  delivery.hand_over();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t used, CUpti_Activity** record) {
  std::uint8_t* next =
      *record == nullptr ? buffer : reinterpret_cast<std::uint8_t*>(*record) + size_of((*record)->kind);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = reinterpret_cast<CUpti_Activity*>(next), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, std::uint32_t, std::size_t* dropped) {
  return *dropped = has_quirk("drops") ? 1 : 0, CUPTI_SUCCESS;
}
}
