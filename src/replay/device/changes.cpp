#include "replay/device/changes.hpp"

namespace stallwatch::replay {
namespace {

struct Rewriter {
  ChangeKind kind;
  std::string_view name;
  Rewrite (*apply)(Graph&, const Change&, Outlook);

  [[nodiscard]] bool makes(const Change& change) const { return change.kind == kind && change.name == name; }
};

constexpr auto kRewriters = std::to_array<Rewriter>({
    {ChangeKind::setting, "precision", lower_precision},
    {ChangeKind::setting, "optimizer", fuse_optimizer},
    {ChangeKind::batch_size, "", resize_batch},
    {ChangeKind::gpu_speed, "gpu", speed_up_gpu},
    {ChangeKind::setting, "pin_memory", pin_memory},
    {ChangeKind::without, "device_sync", remove_syncs},
    {ChangeKind::without, "input", speed_up_input},
    {ChangeKind::replicas, kLoader, speed_up_input},
    {ChangeKind::setting, "cuda_graphs", capture_cuda_graphs},
});

}  // namespace

bool can_rewrite_for(const Change& change) {
  return std::ranges::any_of(kRewriters, [&](const Rewriter& each) { return each.makes(change); });
}

Rewrite rewrite(Graph& graph, const std::vector<Change>& changes, Outlook outlook) {
  Rewritten all;
  for (const Rewriter& rewriter : kRewriters) {
    for (const Change& change : changes) {
      const Rewrite one = rewriter.makes(change) ? rewriter.apply(graph, change, outlook) : Rewritten{};
      if (!one) return one;
      all = {.is_estimate = all.is_estimate || one->is_estimate, .work = all.work * one->work};
    }
  }
  return all;
}

}  // namespace stallwatch::replay
