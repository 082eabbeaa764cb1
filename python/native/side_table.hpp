// What the hooks know about objects of the job, kept apart from them so that vars(), pickle and copy find nothing.
//
// It does not keep an object alive, and runs no code when one dies: the entries of the dead are dropped as the table
// grows. So a value must not hold anything of the job's. A value's address holds for as long as its object lives.
#pragma once

#include <vector>

#include "address_map.hpp"
#include "native.hpp"

namespace stallwatch::native {

template <class Value>
class SideTable {
 public:
  // Hooks run until the process has gone, when no Python object may be released any more, so a table is never freed.
  static SideTable& make() { return *new SideTable; }

  // Returns null if there is none.
  Value* find(const PyObject* object) {
    Entry* entry = entries_.find(object);
    return entry != nullptr && entry->is_alive() ? &entry->value : nullptr;
  }

  // Returns null, with no exception set, for an object that takes no weak references.
  Value* find_or_add(PyObject* object) {
    Value* known = find(object);
    return known != nullptr ? known : add(object);
  }

  void erase(const PyObject* object) { const auto removed = entries_.take_out(object); }

 private:
  struct Entry {
    Reference weak;
    Value value{};

    [[nodiscard]] bool is_alive() const { return PyWeakref_GetObject(weak.get()) != Py_None; }
  };
  using Entries = AddressMap<Entry>;
  static constexpr std::size_t kFirstSweep = 32;

  // To make or release an object may run a finalizer that comes back here, so neither happens while the map changes.
  [[gnu::noinline]] Value* add(PyObject* object) {
    if (entries_.all().size() >= sweep_at_) sweep();
    Reference weak(PyWeakref_NewRef(object, nullptr));
    if (!weak) {
      PyErr_Clear();
      return nullptr;
    }
    if (Value* known = find(object)) return known;
    const auto former_owner = entries_.take_out(object);
    Entry& entry = entries_[object];
    entry.weak = std::move(weak);
    return &entry.value;
  }

  void sweep() {
    std::vector<typename Entries::Removed> dead;
    for (auto next = entries_.all().begin(); next != entries_.all().end();) {
      if (const auto entry = next++; !entry->second.is_alive()) dead.push_back(entries_.take_out(entry->first));
    }
    sweep_at_ = std::max(kFirstSweep, 2 * entries_.all().size());
  }

  Entries entries_;
  std::size_t sweep_at_ = kFirstSweep;
};

}  // namespace stallwatch::native
