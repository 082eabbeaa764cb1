#include "builtin_patch.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

namespace stallwatch::native {
namespace {

using AnyConvention = PyObject* (*)(PyObject*, void*, void*, void*, void*);

struct Patch {
  PyMethodDef original;
  BuiltinHook hook;
  void* context;
};

constexpr std::size_t kMostPatches = 96;
std::array<Patch, kMostPatches> patches;
std::size_t patches_used = 0;

template <std::size_t Index>
PyObject* enter_patch(PyObject* self, void* a, void* b, void* c, void* d) {
  const Patch& patch = patches[Index];
  return patch.hook({.original = patch.original, .self = self, .words = {a, b, c, d}, .context = patch.context});
}

constexpr auto kEntries = []<std::size_t... Index>(std::index_sequence<Index...>) {
  return std::array<AnyConvention, kMostPatches>{enter_patch<Index>...};
}(std::make_index_sequence<kMostPatches>());

PyMethodDef* entry_for(PyObject* type, const char* name) {
  auto* entry = static_cast<PyMethodDef*>(PyType_GetSlot(reinterpret_cast<PyTypeObject*>(type), Py_tp_methods));
  for (; entry != nullptr && entry->ml_name != nullptr; ++entry) {
    if (std::strcmp(entry->ml_name, name) == 0) return entry;
  }
  return nullptr;
}

bool names_blocking(PyObject* keyword) {
  return PyUnicode_CompareWithASCIIString(keyword, "blocking") == 0 ||
         PyUnicode_CompareWithASCIIString(keyword, "block") == 0;
}

struct BlockingArgument {
  PyObject* blocking = nullptr;
  bool any = false;
};

BlockingArgument read_vector(void* const* words, bool has_keywords) {
  auto* const* values = static_cast<PyObject* const*>(words[0]);
  const auto positional = reinterpret_cast<Py_ssize_t>(words[1]);
  if (positional > 0) return {.blocking = values[0], .any = true};
  auto* keywords = has_keywords ? static_cast<PyObject*>(words[2]) : nullptr;
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_Size(keywords); ++i) {
    if (names_blocking(PyTuple_GetItem(keywords, i))) return {.blocking = values[i], .any = true};
  }
  return {.any = keywords != nullptr};
}

BlockingArgument read_tuple(void* const* words, bool has_keywords) {
  auto* values = static_cast<PyObject*>(words[0]);
  if (PyTuple_Size(values) > 0) return {.blocking = PyTuple_GetItem(values, 0), .any = true};
  auto* keywords = has_keywords ? static_cast<PyObject*>(words[1]) : nullptr;
  PyObject* keyword = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; keywords != nullptr && PyDict_Next(keywords, &at, &keyword, &value) != 0;) {
    if (PyUnicode_Check(keyword) && names_blocking(keyword)) return {.blocking = value, .any = true};
  }
  return {.any = keywords != nullptr};
}

BlockingArgument read_arguments(const BuiltinCall& call) {
  const int flags = call.original.ml_flags;
  const bool has_keywords = (flags & METH_KEYWORDS) != 0;
  if ((flags & METH_FASTCALL) != 0)
    return read_vector(call.words.data() + ((flags & METH_METHOD) != 0 ? 1 : 0), has_keywords);
  return (flags & METH_VARARGS) != 0 ? read_tuple(call.words.data(), has_keywords) : BlockingArgument{};
}

bool patch_entry(PyMethodDef* entry, BuiltinHook hook, void* context) {
  for (std::size_t i = 0; i < patches_used; ++i) {
    if (entry->ml_meth == method(kEntries[i])) return true;
  }
  // The table is writable data in every CPython so far; this makes sure.
  auto* target = reinterpret_cast<char*>(&entry->ml_meth);
  const std::size_t into_page = reinterpret_cast<std::uintptr_t>(target) % static_cast<std::size_t>(getpagesize());
  if (patches_used == kMostPatches || mprotect(target - into_page, 1, PROT_READ | PROT_WRITE) != 0) return false;
  patches[patches_used] = {.original = *entry, .hook = hook, .context = context};
  entry->ml_meth = method(kEntries[patches_used++]);
  return true;
}

}  // namespace

PyObject* BuiltinCall::proceed() const {
  return reinterpret_cast<AnyConvention>(slot(original.ml_meth))(self, words[0], words[1], words[2], words[3]);
}

bool BuiltinCall::has_arguments() const { return read_arguments(*this).any; }

PyObject* BuiltinCall::first_argument() const {
  if ((original.ml_flags & METH_FASTCALL) == 0) return nullptr;
  const std::size_t at = (original.ml_flags & METH_METHOD) != 0 ? 1 : 0;
  return words[at + 1] != nullptr ? *static_cast<PyObject* const*>(words[at]) : nullptr;
}

bool BuiltinCall::may_block() const {
  PyObject* blocking = read_arguments(*this).blocking;
  // Any other object's truth could run the job's code a second time.
  return blocking == nullptr || !(PyBool_Check(blocking) || PyLong_CheckExact(blocking)) ||
         PyObject_IsTrue(blocking) == 1;
}

PyMethodDef find_builtin(PyObject* type, const char* name) {
  const PyMethodDef* entry = entry_for(type, name);
  return entry != nullptr ? *entry : PyMethodDef{};
}

bool patch_builtin(PyObject* type, const char* name, BuiltinHook hook) {
  PyMethodDef* entry = entry_for(type, name);
  return entry == nullptr || patch_entry(entry, hook, nullptr);
}

bool patch_function(PyObject* function, BuiltinHook hook, void* context) {
  // The Limited API hides this layout, so what it does tell is checked against it.
  struct Function {
    PyObject base;
    PyMethodDef* entry;
  };
  if (!PyCFunction_Check(function)) return false;
  PyMethodDef* entry = reinterpret_cast<Function*>(function)->entry;
  return entry->ml_meth == PyCFunction_GetFunction(function) && patch_entry(entry, hook, context);
}

}  // namespace stallwatch::native
