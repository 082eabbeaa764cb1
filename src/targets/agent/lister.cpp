#include "targets/agent/lister.hpp"

#include "targets/agent/saving.hpp"

namespace stallwatch::targets {
namespace {

Json row_of(const FoundFile& file) { return {file.name, file.size, file.changed_at_ns, file.source}; }

std::vector<FoundFile> search_files(const RemoteLayout& layout, const Json& request) {
  const std::vector<std::string> patterns = request.at("patterns");
  const bool is_last_chance = request.at("last_chance");
  const bool is_whole_folder = is_last_chance || request.value("whole_folder", false);
  FileSearch search(layout, is_last_chance);
  for (const std::string& pattern : patterns) search.add_matches(pattern);
  if (patterns.empty() || is_whole_folder) search.add_written_in_work();
  if (is_whole_folder) search.add_written_in_parent();
  if (is_last_chance) {
    // A network volume outlives the pod and other pods may be writing to it, so it is not searched.
    if (!request.value("network_volume", false)) search.add_written_on_volume();
    search.add_written_on_disk();
    search.add_saved();
  }
  return std::move(search.files);
}

}  // namespace

Json Lister::list(const RemoteLayout& layout, const Json& request) {
  constexpr Nanos kQuietPeriod = 2 * kSecond;
  pending_.clear();
  if (!layout.has("started")) return next_page();
  const bool takes_all = request.at("all");
  if (takes_all) listed_.clear();
  for (FoundFile& file : search_files(layout, request)) {
    if (!takes_all && std::abs(read_clock(CLOCK_REALTIME) - file.changed_at_ns) < kQuietPeriod) continue;
    const auto [told, is_new] = listed_.try_emplace(file.name, file.changed_at_ns);
    if (is_new || std::exchange(told->second, file.changed_at_ns) != file.changed_at_ns)
      pending_.push_back(std::move(file));
  }
  Json answer = next_page();
  if (request.at("last_chance")) {
    for (const FoundFile& file : lost_with_container(layout)) answer["lost"].push_back(row_of(file));
    answer["is_loss_unknown"] = is_loss_unknown(layout);
  }
  return answer;
}

Json Lister::next_page() {
  constexpr std::size_t kFilesInPage = 4096;  // This many fit in one message, however long their paths are.
  Json rows = Json::array();
  for (; !pending_.empty() && rows.size() < kFilesInPage; pending_.pop_front())
    rows.push_back(row_of(pending_.front()));
  return {{"files", rows}, {"more", !pending_.empty()}};
}

}  // namespace stallwatch::targets
