// Says of each scope of a trace which module it works for, in which pass, and what it costs.
#pragma once

#include <map>
#include <unordered_map>

#include "timeline/device/host_index.hpp"
#include "timeline/profile/flops.hpp"

namespace stallwatch {

// It refers to its arguments, which must outlive it.
class OperatorIndex {
 public:
  struct Place {
    std::int64_t module = kNoModule;
    bool is_backward = false;
    bool is_recomputed = false;
    const HostScope* outermost = nullptr;  // This is the outermost of torch's operators around it, or itself.
    const HostScope* counted = nullptr;    // This is the outermost around it whose FLOPs have a formula, or itself.
  };

  OperatorIndex(const Trace& trace, const HostIndex& host, const Names& names);

  [[nodiscard]] const Place& operator[](const HostScope& scope) const { return places_[number_of(scope)]; }
  [[nodiscard]] std::size_t number_of(const HostScope& scope) const {
    return static_cast<std::size_t>(&scope - trace_.scopes.data());
  }
  [[nodiscard]] const OperatorCost& cost(const HostScope& scope) const;
  // Their calls are not counted.
  [[nodiscard]] const std::vector<ModuleFacts>& modules() const { return modules_; }

 private:
  enum class Role : std::uint8_t { none, backward_node, forward_only, torch_operator };

  Role role_of(NameId name);
  std::int64_t find_module(NameId label, std::int64_t parent);
  void place(const HostScope& scope, const Place& around);

  const Trace& trace_;
  const Names& names_;
  std::vector<Place> places_;
  std::vector<ModuleFacts> modules_;
  std::map<std::pair<std::string, std::string>, std::int64_t> module_numbers_;
  std::unordered_map<NameId, Role> roles_;
  // These map autograd's sequence numbers to modules. A recomputation may run on a thread with numbers of its own.
  std::unordered_map<std::int32_t, std::int64_t> forward_modules_;
  std::unordered_map<std::int32_t, std::int64_t> recomputed_modules_;
  std::int64_t last_backward_module_ = kNoModule;
  mutable std::unordered_map<std::uint64_t, OperatorCost> costs_;
};

}  // namespace stallwatch
