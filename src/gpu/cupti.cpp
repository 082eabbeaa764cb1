#include "gpu/cupti.hpp"

#include <cxxabi.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "events/clock.hpp"
#include "gpu/driver.hpp"

namespace stallwatch::gpu {
namespace {

// In this range of versions, the record fields that we read are where these headers put them.
constexpr std::uint32_t kOldestVersion = 18;  // CUDA 12.1 reports this version too.
constexpr std::uint32_t kFirstUnknownVersion = 130600;
// CUPTI 13.0 before Update 1 can deadlock as kernels are disabled, and crash in a flush.
constexpr std::uint32_t kUnsafeVersion = 130000;

// Returns the path of a loaded library whose name starts with `name`, or an empty string.
std::string loaded(std::string_view name) {
  std::pair<std::string_view, const char*> search{name, ""};
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* data) {
        auto& [wanted, found] = *static_cast<decltype(search)*>(data);
        const std::string_view path = library->dlpi_name;
        if (!path.substr(path.rfind('/') + 1).starts_with(wanted)) return 0;
        found = library->dlpi_name;
        return 1;
      },
      &search);
  return search.second;
}

// From CUPTI 13.2, which added this symbol, any call overflows the stack if the driver is too old.
bool needs_a_newer_driver(void* library) {
  int driver = 0;
  return dlsym(library, "cuptiActivityRegisterCallbacks_v2") != nullptr &&
         (Driver().version(&driver) != CUDA_SUCCESS || driver < 13020);
}

NameId intern(std::string_view text) { return stallwatch_intern(text.data(), text.size()); }

// Returns a call's name without its version, or "" if its records are not read.
std::string_view name_call(const Cupti& cupti, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  constexpr std::array kRecordedCalls{"Launch", "Memcpy", "Memset", "Synchronize", "Free"};
  const char* text = nullptr;
  if (cupti.callback_name(domain, id, &text) != CUPTI_SUCCESS || text == nullptr) return "";
  const std::string_view name = std::string_view(text).substr(0, std::string_view(text).find('_'));
  return std::ranges::any_of(kRecordedCalls, [&](const char* word) { return name.contains(word); }) ? name : "";
}

std::string_view name_memory(std::uint8_t kind) {
  if (kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE) return "Pageable";
  return kind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED ? "Pinned" : "Device";
}

}  // namespace

void* open_cupti() {
  std::vector<std::string> candidates{loaded("libcupti.so")};
  // Look beside the CUDA runtime, where pip, conda and the toolkit put it.
  if (const std::string runtime = loaded("libcudart.so"); !runtime.empty()) {
    const std::string folder = runtime.substr(0, runtime.rfind('/') + 1);
    const std::string major = runtime.substr(runtime.rfind(".so") + 3, 3);
    for (const char* way : {"", "../../cuda_cupti/lib/", "../extras/CUPTI/lib64/", "../../../extras/CUPTI/lib64/"})
      candidates.push_back(std::string(folder).append(way).append("libcupti.so").append(major));
  }
  for (const std::string& path : candidates) {
    if (void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  void* too_new = nullptr;
  for (const char* path : {"libcupti.so.13", "libcupti.so.12", "/usr/local/cuda/lib64/libcupti.so",
                           "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"}) {
    void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr && !needs_a_newer_driver(library)) return library;
    if (library != nullptr) too_new = library;
  }
  return too_new;
}

std::string Cupti::unavailable_reason() const {
  if (library == nullptr)
    return "libcupti was not found. Add the CUDA toolkit's copy to LD_LIBRARY_PATH, unless the job bundles its own, as "
           "torch does";
  if (needs_a_newer_driver(library))
    return "this libcupti needs a driver for CUDA 13.2. Install one, or use an older CUDA";
  std::uint32_t number = 0;
  if (version(&number) == CUPTI_SUCCESS && number == kUnsafeVersion)
    return "the CUPTI of CUDA 13.0 can hang the job. Install Update 1 of it, or use `run --profile`";
  if (number >= kOldestVersion && number < kFirstUnknownVersion) return "";
  return "CUPTI version " + std::to_string(number) + " is not supported. Use CUDA 12.1 to 13.5";
}

void Cupti::mute_unread_calls() const {
  constexpr CUpti_CallbackId kBeyondAnyCall = 1200;
  for (CUpti_CallbackId id = 1; id < kBeyondAnyCall; ++id) {
    for (const auto domain : {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
      const char* known = nullptr;
      if (callback_name(domain, id, &known) != CUPTI_SUCCESS || !name_call(*this, domain, id).empty()) continue;
      (domain == CUPTI_CB_DOMAIN_RUNTIME_API ? trace_runtime_call : trace_driver_call)(id, 0);
    }
  }
}

void RecordReader::begin_window() {
  std::uint64_t own = 0;
  const Nanos offset =
      cupti_.timestamp(&own) == CUPTI_SUCCESS ? read_clock(CLOCK_REALTIME) - static_cast<Nanos>(own) : 0;
  const std::scoped_lock lock(mutex_);
  to_unix_time_ = std::abs(offset) > kSecond ? offset : 0;
}

NameId RecordReader::name_kernel(const char* mangled) {
  const auto [entry, is_new] = kernel_names_.try_emplace(mangled != nullptr ? mangled : "kernel");
  if (!is_new) return entry->second;
  // A plain name such as "f" would demangle as a type.
  const std::unique_ptr<char, decltype(&std::free)> plain(
      entry->first.starts_with("_Z") ? abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr) : nullptr, std::free);
  std::string name = plain ? plain.get() : entry->first;
  // Templates make most real kernels' names longer than a name may be, and some differ only at the end.
  if (constexpr std::size_t kLongest = 220; name.size() > kLongest)
    name = name.substr(0, kLongest) + "... #" + std::to_string(std::hash<std::string>{}(name) % 1'000'000);
  return entry->second = intern(name);
}

void RecordReader::send_work(const auto& record, Work work, NameId name, std::uint64_t bytes) {
  if (record.start == 0 || record.end < record.start) {
    has_all_times_ = false;
    return;
  }
  devices_.insert(static_cast<int>(record.deviceId));
  send_record(WorkRecord{.begin = static_cast<Nanos>(record.start) + to_unix_time_,
                         .end = static_cast<Nanos>(record.end) + to_unix_time_,
                         .bytes = static_cast<std::int64_t>(bytes),
                         .name = name,
                         .correlation = record.correlationId,
                         .stream = record.streamId,
                         .device = static_cast<std::int16_t>(record.deviceId),
                         .work = work});
}

void RecordReader::read_call(const CUpti_ActivityAPI& call) {
  const auto domain =
      call.kind == CUPTI_ACTIVITY_KIND_RUNTIME ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API;
  const auto [entry, is_new] = call_names_.try_emplace((std::uint64_t{domain} << 32) | call.cbid, kNoName);
  if (const std::string_view name = is_new ? name_call(cupti_, domain, call.cbid) : ""; !name.empty())
    entry->second = intern(name);
  if (entry->second == kNoName || call.start == 0 || call.end < call.start) return;
  send_record(CallRecord{.begin = static_cast<Nanos>(call.start) + to_unix_time_,
                         .end = static_cast<Nanos>(call.end) + to_unix_time_,
                         .name = entry->second,
                         .correlation = call.correlationId,
                         .thread = static_cast<std::int32_t>(call.threadId)});
}

void RecordReader::read_record(const CUpti_Activity& record) {
  if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    const auto& kernel = reinterpret_cast<const CUpti_ActivityKernel9&>(record);
    send_work(kernel, Work::kernel, name_kernel(kernel.name), 0);
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpy5&>(record);
    const Work work = copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD   ? Work::upload
                      : copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? Work::download
                                                                         : Work::copy;
    // These names match those in PyTorch's traces.
    std::string name = work == Work::upload     ? "Memcpy HtoD ("
                       : work == Work::download ? "Memcpy DtoH ("
                                                : "Memcpy DtoD (";
    name.append(name_memory(copy.srcKind)).append(" -> ").append(name_memory(copy.dstKind)) += ')';
    send_work(copy, work, intern(name), copy.bytes);
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
    const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(record);
    send_work(copy, Work::copy, intern("Memcpy PtoP (Device -> Device)"), copy.bytes);
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    const auto& fill = reinterpret_cast<const CUpti_ActivityMemset4&>(record);
    send_work(fill, Work::fill, intern("Memset (Device)"), fill.bytes);
  } else if (record.kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) {
    send_work(reinterpret_cast<const CUpti_ActivityGraphTrace2&>(record), Work::kernel, intern("CUDA_graph"), 0);
  } else if (record.kind == CUPTI_ACTIVITY_KIND_RUNTIME || record.kind == CUPTI_ACTIVITY_KIND_DRIVER) {
    read_call(reinterpret_cast<const CUpti_ActivityAPI&>(record));
  }
}

bool RecordReader::read(std::span<std::uint8_t> buffer) {
  const std::scoped_lock lock(mutex_);
  CUpti_Activity* record = nullptr;
  while (cupti_.next_record(buffer.data(), buffer.size(), &record) == CUPTI_SUCCESS) read_record(*record);
  return std::exchange(has_all_times_, true);
}

std::set<int> RecordReader::take_devices() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(devices_, {});
}

}  // namespace stallwatch::gpu
