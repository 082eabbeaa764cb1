#include "inference/runtime.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <format>
#include <mutex>

#include "base/text.hpp"

namespace stallwatch::inference {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kOldestMinor = 17;
constexpr const char* kVariable = "STALLWATCH_ONNXRUNTIME";

std::mutex hint_mutex;

std::string& hint() {
  static auto& path = *new std::string;
  return path;
}

// Returns the library's path, or an empty string. Python's package has only the fully versioned file name.
std::string library_at(const fs::path& place) {
  std::error_code absent;
  if (fs::is_regular_file(place, absent)) return place;
  for (const fs::path& folder : {place, place / "capi", place / "lib"}) {
    for (const auto& entry : fs::directory_iterator(folder, absent)) {
      if (entry.path().filename().native().starts_with("libonnxruntime.so")) return entry.path();
    }
  }
  return "";
}

std::string file_of(const void* symbol) {
  Dl_info info{};
  return dladdr(symbol, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

ModelError unavailable(const std::string& why) { return {STALLWATCH_PROVIDER_UNAVAILABLE, why}; }

void* open_file(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw unavailable(std::string("cannot open ONNX Runtime: ") + dlerror());
  return library;
}

void* open_library() {
  if (const char* given = std::getenv(kVariable); given != nullptr && *given != '\0') {
    const std::string path = library_at(given);
    if (path.empty()) throw unavailable(std::format("{} is {}, which holds no libonnxruntime.so", kVariable, given));
    return open_file(path);
  }
  // A runtime that the program is already linked to takes precedence.
  if (void* library = dlopen("libonnxruntime.so.1", RTLD_NOW | RTLD_NOLOAD)) return library;
  const std::lock_guard lock(hint_mutex);
  const fs::path beside_our_package = fs::path(file_of(&hint_mutex)).parent_path().parent_path() / "onnxruntime";
  for (const fs::path& place : {fs::path(hint()), beside_our_package}) {
    if (const std::string path = place.has_parent_path() ? library_at(place) : ""; !path.empty())
      return open_file(path);
  }
  for (const char* name : {"libonnxruntime.so.1", "libonnxruntime.so"}) {
    if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  throw unavailable(std::format(
      "ONNX Runtime is not installed: pip install onnxruntime (or onnxruntime-gpu), or set {} to its library",
      kVariable));
}

Runtime open_runtime() {
  void* entry = dlsym(open_library(), "OrtGetApiBase");
  if (entry == nullptr) throw unavailable("the library that was named as ONNX Runtime has no OrtGetApiBase");
  const OrtApiBase& base = *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  Runtime opened{.version = base.GetVersionString(), .path = file_of(entry)};
  const auto numbers = split(opened.version, ".");
  if (numbers.size() < 2 || (numbers[0] == "1" && parse_integer(numbers[1]) < kOldestMinor)) {
    throw unavailable(std::format("ONNX Runtime {} at {} is too old; 1.{} or later is required", opened.version,
                                  opened.path, kOldestMinor));
  }
  const OrtApi* functions = opened.api = base.GetApi(kOldestMinor);
  if (functions == nullptr) throw unavailable(std::format("ONNX Runtime {} is too new", opened.version));
  const auto succeed = [&](OrtStatus* status) {
    if (status != nullptr)
      throw unavailable(std::string("ONNX Runtime failed to start: ") + functions->GetErrorMessage(status));
  };
  succeed(functions->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "stallwatch", &opened.environment));
  succeed(functions->GetAllocatorWithDefaultOptions(&opened.allocator));
  succeed(functions->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &opened.host_memory));
  char** names = nullptr;
  int count = 0;
  succeed(functions->GetAvailableProviders(&names, &count));
  opened.providers.assign(names, names + count);
  succeed(functions->ReleaseAvailableProviders(names, count));
  return opened;
}

// Removes the source locations and function signatures from one of the runtime's messages.
std::string without_sources(std::string message) {
  for (const std::string_view ending : {".cc:", ".h:"}) {
    for (std::size_t at = 0; (at = message.find(ending, at)) != std::string::npos;) {
      const std::size_t begin = message.rfind(' ', at) + 1;
      std::size_t end = message.find(") ", at);
      if (end == std::string::npos) break;
      end += message.compare(end, 8, ") const ") == 0 ? 8 : 2;
      if (message.compare(end, 6, "[with ") == 0) end = std::max(end, message.find("] ", end) + 2);
      message.erase(at = begin, end - begin);
    }
  }
  return message.substr(0, message.find_last_not_of(" \n.") + 1);
}

}  // namespace

void hint_at_runtime(const std::string& path) {
  const std::lock_guard lock(hint_mutex);
  hint() = path;
}

const Runtime& runtime() {
  // It is leaked because models may be freed after static objects are destroyed.
  static const Runtime& opened = *new Runtime(open_runtime());
  return opened;
}

void check(OrtStatus* status, stallwatch_error_code code, std::string_view lead) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owner(status, api().ReleaseStatus);
  throw ModelError(code, std::string(lead) + without_sources(api().GetErrorMessage(status)));
}

std::string take_text(char* text) {
  std::string copy = text != nullptr ? text : "";
  runtime().allocator->Free(runtime().allocator, text);
  return copy;
}

}  // namespace stallwatch::inference
