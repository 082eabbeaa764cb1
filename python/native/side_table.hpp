// What the hooks know about objects of the job, kept apart from them so that vars(), pickle and copy find nothing.
//
// It does not keep an object alive, and runs no code when one dies: the entries of the dead are dropped as the table
// grows. So a value must not hold anything of the job's. A value's address holds for as long as its object lives.
#pragma once

#include <unordered_map>
#include <vector>

#include "native.hpp"

namespace stallwatch::native {

template <class Value>
class SideTable {
 public:
  // Hooks run until the process has gone, when no Python object may be released any more, so a table is never freed.
  static SideTable& make() { return *new SideTable; }

  // Null if there is none.
  Value* find(const PyObject* object) {
    const auto found = entries_.find(object);
    return found != entries_.end() && found->second.is_alive() ? &found->second.value : nullptr;
  }

  // Null, with no exception set, for an object that takes no weak references.
  Value* find_or_add(PyObject* object) {
    Value* known = find(object);
    return known != nullptr ? known : add(object);
  }

  void erase(const PyObject* object) { const auto removed = entries_.extract(object); }

 private:
  struct Entry {
    Reference weak;
    Value value;

    [[nodiscard]] bool is_alive() const { return PyWeakref_GetObject(weak.get()) != Py_None; }
  };
  using Entries = std::unordered_map<const PyObject*, Entry>;
  static constexpr std::size_t kFirstSweep = 32;

  // To make or release an object may run a finalizer that comes back here, so neither happens while the map changes.
  [[gnu::noinline]] Value* add(PyObject* object) {
    if (entries_.size() >= sweep_at_) sweep();
    Reference weak(PyWeakref_NewRef(object, nullptr));
    if (!weak) {
      PyErr_Clear();
      return nullptr;
    }
    if (Value* known = find(object)) return known;
    const auto former_owner = entries_.extract(object);
    return &entries_.emplace(object, Entry{std::move(weak), {}}).first->second.value;
  }

  void sweep() {
    std::vector<typename Entries::node_type> dead;
    for (auto next = entries_.begin(); next != entries_.end();) {
      if (const auto entry = next++; !entry->second.is_alive()) dead.push_back(entries_.extract(entry));
    }
    sweep_at_ = std::max(kFirstSweep, 2 * entries_.size());
  }

  Entries entries_;
  std::size_t sweep_at_ = kFirstSweep;
};

}  // namespace stallwatch::native
