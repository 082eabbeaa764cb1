#include "timeline/profile/operator_index.hpp"

#include <numeric>

namespace stallwatch {

OperatorIndex::OperatorIndex(const Trace& trace, const HostIndex& host, const Names& names)
    : trace_(trace), names_(names), places_(trace.scopes.size()) {
  // A backward pass may run on another thread than its forward pass, so all threads are taken in order of time.
  std::vector<std::uint32_t> order(trace.scopes.size());
  std::ranges::iota(order, 0U);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t at) { return trace.scopes[at].begin; });
  for (const std::uint32_t at : order) {
    const HostScope* parent = host.around(trace.scopes[at]);
    place(trace.scopes[at], parent != nullptr ? (*this)[*parent] : Place{});
  }
}

const OperatorCost& OperatorIndex::cost(const HostScope& scope) const {
  const auto [entry, is_new] = costs_.try_emplace((std::uint64_t{scope.name} << 32) | scope.inputs);
  if (is_new) entry->second = cost_of(names_[scope.name], trace_.inputs_of(scope));
  return entry->second;
}

OperatorIndex::Role OperatorIndex::role_of(NameId name) {
  // No derivative calls these, so in a backward pass they show that the forward pass is being run again.
  constexpr std::array kForwardOnly{"aten::linear", "aten::conv1d", "aten::conv2d",
                                    "aten::conv3d", "aten::addmm",  "aten::scaled_dot_product_attention"};
  const auto [entry, is_new] = roles_.try_emplace(name);
  if (!is_new) return entry->second;
  const std::string& text = names_[name];
  return entry->second = text.starts_with("autograd::engine::evaluate_function") ? Role::backward_node
                         : std::ranges::contains(kForwardOnly, text)             ? Role::forward_only
                         : text.starts_with("aten::")                            ? Role::torch_operator
                                                                                 : Role::none;
}

// Our own label is "TYPE PATH". That of torch's profiler is "TYPE_NUMBER", whose path is made of the types around it.
std::int64_t OperatorIndex::find_module(NameId label, std::int64_t parent) {
  constexpr std::size_t kMostModules = 10'000;
  constexpr std::size_t kLongestPath = 500;
  const std::string& text = names_[label];
  const std::size_t space = text.find(' ');
  ModuleFacts module{.type = text.substr(0, space != std::string::npos ? space : text.rfind('_')), .parent = parent};
  module.name = space != std::string::npos ? text.substr(space + 1)
                : parent == kNoModule      ? module.type
                                           : modules_[static_cast<std::size_t>(parent)].name + '.' + module.type;
  if (const auto known = module_numbers_.find({module.name, module.type}); known != module_numbers_.end())
    return known->second;
  if (modules_.size() == kMostModules || module.name.size() > kLongestPath) return parent;
  module_numbers_[{module.name, module.type}] = std::ssize(modules_);
  modules_.push_back(std::move(module));
  return std::ssize(modules_) - 1;
}

void OperatorIndex::place(const HostScope& scope, const Place& around) {
  Place& own = places_[number_of(scope)] = around;
  if (scope.kind == ScopeKind::module) {
    own.module = find_module(scope.name, around.module);
    own.is_recomputed = around.is_backward;
  }
  if (scope.kind != ScopeKind::operation) return;
  const Role role = role_of(scope.name);
  if (role == Role::backward_node) {
    const auto& modules = around.is_backward ? recomputed_modules_ : forward_modules_;
    const auto made_by = modules.find(scope.sequence);
    // A parameter's gradient is accumulated right after the node that computed it, and has no number.
    own = {.module = scope.sequence < 0         ? last_backward_module_
                     : made_by != modules.end() ? made_by->second
                                                : kNoModule,
           .is_backward = true};
    last_backward_module_ = own.module;
    return;
  }
  if (role != Role::none && own.outermost == nullptr) own.outermost = &scope;
  // A compiled backward pass calls aten::addmm for its own gradients.
  if (role == Role::forward_only && own.is_backward && scope.sequence >= 0) own.is_recomputed = true;
  if (own.counted == nullptr && cost(scope).kind != OperatorKind::other) own.counted = &scope;
  // Each operator shows the next number, and the last one to show it has taken it.
  if (scope.sequence >= 0 && (!own.is_backward || own.is_recomputed))
    (own.is_backward ? recomputed_modules_ : forward_modules_)[scope.sequence] = own.module;
}

}  // namespace stallwatch
