// NVTX ranges as spans. A program loads this through NVTX_INJECTION64_PATH, once for each module that has NVTX in it.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <new>
#include <span>
#include <string>
#include <utility>

#include "events/clock.hpp"
#include "events/device.hpp"
#include "events/keep_errno.hpp"
#include "gpu/range_names.hpp"
#include "probe/hook_api.hpp"
#include "probe/writer.hpp"

namespace stallwatch::gpu {
namespace {

constexpr std::uint8_t kNvtxSource = 1;

// A handle is an interned name, so it needs no memory and equal texts give equal handles.
template <class Handle>
Handle handle_of(NameId name) {
  return reinterpret_cast<Handle>(std::uintptr_t{name});  // NOLINT(performance-no-int-to-ptr)
}

NameId name_in(const void* handle) { return static_cast<NameId>(reinterpret_cast<std::uintptr_t>(handle)); }

std::string_view text_of(NameId name) {
  if (name >= arena::kNames) return "other";
  const arena::Name& slot = probe::attachment.header->names[name];
  const std::size_t size = slot.size_plus_one.load(std::memory_order_acquire);
  return {slot.text.data(), std::clamp<std::size_t>(size, 1, arena::kNameBytes + 1) - 1};
}

NameId intern_in(NameId domain, const char* text) {
  return intern_range(domain != kNoName ? text_of(domain) : "", text != nullptr ? text : "");
}

NameId intern_in(NameId domain, const wchar_t* text) {
  try {
    const std::u32string wide(text, text != nullptr ? text + std::wcslen(text) : text);
    return intern_in(domain, std::filesystem::path(wide).c_str());  // std::filesystem::path converts to UTF-8.
  } catch (const std::exception&) {
    return intern_in(domain, "");
  }
}

NameId intern_in(NameId domain, const nvtxEventAttributes_t* attributes) {
  constexpr std::size_t kWithMessage = offsetof(nvtxEventAttributes_t, message) + sizeof(nvtxMessageValue_t);
  if (attributes == nullptr || attributes->size < kWithMessage) return intern_in(domain, "");
  switch (attributes->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII: return intern_in(domain, attributes->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE: return intern_in(domain, attributes->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED: return name_in(attributes->message.registered);
    default: return intern_in(domain, "");
  }
}

// A thread's open ranges, since a pop does not say which range it ends. This lives on the heap because initial-exec
// thread-local storage is scarce.
struct Pushed {
  struct Range {
    NameId domain;
    NameId name;
  };
  std::array<Range, 256> ranges;
  std::size_t depth = 0;
  std::size_t too_deep = 0;
  // A cache keyed by the text's address. The text there may have changed, so each hit is compared.
  std::array<NameId, 64> recent{};

  NameId name(NameId domain, auto message) { return intern_in(domain, message); }
  NameId name(NameId domain, const char* text) {
    NameId& known = recent[reinterpret_cast<std::uintptr_t>(text) % recent.size()];
    if (known == kNoName || text == nullptr || text_of(known) != text) known = intern_in(domain, text);
    return known;
  }
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Pushed* pushed = nullptr;
pthread_key_t pushed_key;
constinit std::atomic<nvtxRangeId_t> ranges_started{0};

[[gnu::cold]] bool begin_thread() {
  const KeepErrno keep;
  pushed = new (std::nothrow) Pushed;
  pthread_setspecific(pushed_key, pushed);
  return pushed != nullptr;
}

// These return the same values as with no tool attached, so that the program sees no difference.
template <class Message>
int push_in(nvtxDomainHandle_t domain, Message message) {
  if (stallwatch_recording() == 0 || (pushed == nullptr && !begin_thread())) return NVTX_NO_PUSH_POP_TRACKING;
  if (pushed->depth == pushed->ranges.size()) {
    ++pushed->too_deep;
  } else {
    const NameId name = pushed->name(name_in(domain), message);
    pushed->ranges[pushed->depth++] = {.domain = name_in(domain), .name = name};
    probe::emit(Kind::span_begin, name);
  }
  return NVTX_NO_PUSH_POP_TRACKING;
}

int pop_in(nvtxDomainHandle_t domain) {
  if (pushed == nullptr) return NVTX_NO_PUSH_POP_TRACKING;
  if (pushed->too_deep > 0) {
    --pushed->too_deep;
    return NVTX_NO_PUSH_POP_TRACKING;
  }
  // Each domain nests independently.
  const auto open =
      std::ranges::find_last(std::span(pushed->ranges).first(pushed->depth), name_in(domain), &Pushed::Range::domain);
  if (open.empty()) return NVTX_NO_PUSH_POP_TRACKING;
  if (stallwatch_recording() != 0) probe::emit(Kind::span_end, open.front().name);
  if (open.size() > 1) std::shift_left(open.begin(), open.end(), 1);
  --pushed->depth;
  return NVTX_NO_PUSH_POP_TRACKING;
}

template <class Message>
nvtxRangeId_t start_in(nvtxDomainHandle_t domain, Message message) {
  const nvtxRangeId_t id = ++ranges_started;
  send_record(MarkerRecord{.id = id,
                           .time = read_clock(CLOCK_REALTIME),
                           .name = intern_in(name_in(domain), message),
                           .source = kNvtxSource});
  return id;
}

void end(nvtxRangeId_t id) {
  if (id != 0)
    send_record(MarkerRecord{.id = id, .time = read_clock(CLOCK_REALTIME), .is_end = 1, .source = kNvtxSource});
}

template <class Message>
int push(Message message) {
  return push_in(nullptr, message);
}

template <class Message>
nvtxRangeId_t start(Message message) {
  return start_in(nullptr, message);
}

int pop() { return pop_in(nullptr); }
void end_in(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) { end(id); }

template <class Text>
nvtxDomainHandle_t create_domain(Text name) {
  return handle_of<nvtxDomainHandle_t>(name != nullptr && *name != 0 ? intern_in(kNoName, name) : kNoName);
}

template <class Text>
nvtxStringHandle_t register_string(nvtxDomainHandle_t domain, Text text) {
  return handle_of<nvtxStringHandle_t>(intern_in(name_in(domain), text));
}

class Module {
 public:
  Module(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &table_, &size_) == 0) size_ = 0;
  }

  template <class Function>
  void set(unsigned int id, Function function) const {
    if (id < size_ && table_[id] != nullptr) *table_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  }

 private:
  NvtxFunctionTable table_ = nullptr;
  unsigned int size_ = 0;
};

void install(const NvtxExportTableCallbacks& callbacks) {
  using Attributes = const nvtxEventAttributes_t*;
  const Module core(callbacks, NVTX_CB_MODULE_CORE);
  core.set<nvtxRangePushEx_impl_fntype>(NVTX_CBID_CORE_RangePushEx, push<Attributes>);
  core.set<nvtxRangePushA_impl_fntype>(NVTX_CBID_CORE_RangePushA, push<const char*>);
  core.set<nvtxRangePushW_impl_fntype>(NVTX_CBID_CORE_RangePushW, push<const wchar_t*>);
  core.set<nvtxRangePop_impl_fntype>(NVTX_CBID_CORE_RangePop, pop);
  core.set<nvtxRangeStartEx_impl_fntype>(NVTX_CBID_CORE_RangeStartEx, start<Attributes>);
  core.set<nvtxRangeStartA_impl_fntype>(NVTX_CBID_CORE_RangeStartA, start<const char*>);
  core.set<nvtxRangeStartW_impl_fntype>(NVTX_CBID_CORE_RangeStartW, start<const wchar_t*>);
  core.set<nvtxRangeEnd_impl_fntype>(NVTX_CBID_CORE_RangeEnd, end);
  const Module domains(callbacks, NVTX_CB_MODULE_CORE2);
  domains.set<nvtxDomainRangePushEx_impl_fntype>(NVTX_CBID_CORE2_DomainRangePushEx, push_in<Attributes>);
  domains.set<nvtxDomainRangePop_impl_fntype>(NVTX_CBID_CORE2_DomainRangePop, pop_in);
  domains.set<nvtxDomainRangeStartEx_impl_fntype>(NVTX_CBID_CORE2_DomainRangeStartEx, start_in<Attributes>);
  domains.set<nvtxDomainRangeEnd_impl_fntype>(NVTX_CBID_CORE2_DomainRangeEnd, end_in);
  domains.set<nvtxDomainCreateA_impl_fntype>(NVTX_CBID_CORE2_DomainCreateA, create_domain<const char*>);
  domains.set<nvtxDomainCreateW_impl_fntype>(NVTX_CBID_CORE2_DomainCreateW, create_domain<const wchar_t*>);
  domains.set<nvtxDomainRegisterStringA_impl_fntype>(NVTX_CBID_CORE2_DomainRegisterStringA,
                                                     register_string<const char*>);
  domains.set<nvtxDomainRegisterStringW_impl_fntype>(NVTX_CBID_CORE2_DomainRegisterStringW,
                                                     register_string<const wchar_t*>);
}

}  // namespace
}  // namespace stallwatch::gpu

// Returning 0 leaves NVTX as it is with no tool attached.
extern "C" STALLWATCH_API int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  using namespace stallwatch;
  if (probe::attachment.header == nullptr) return 0;
  static const bool has_key =
      pthread_key_create(&gpu::pushed_key, [](void*) { delete std::exchange(gpu::pushed, nullptr); }) == 0;
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  if (!has_key || callbacks == nullptr) return 0;
  gpu::install(*callbacks);
  send_note(NoteKind::hook, "nvtx");
  return 1;
}
