#include "targets/mirror.hpp"

#include <chrono>

#include "base/files.hpp"
#include "runs/output_file.hpp"
#include "store/layout.hpp"
#include "store/run_reader.hpp"
#include "store/summary_writer.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// A mirror that is far behind grows under this name, while a digest of the latest figures takes its place.
fs::path catch_up_path(const fs::path& file) {
  return file.parent_path() / ("remote." + file.stem().string() + "-behind");
}

fs::path copy_of(const fs::path& file) { return fs::exists(catch_up_path(file)) ? catch_up_path(file) : file; }

bool is_of_a_record(const fs::path& name) {
  return name == name.filename() && (name.extension() == ".summary" || name.extension() == ".detail" ||
                                     name.extension() == ".trace" || name == kRemoteOutput);
}

void show_digest(Connection& connection, const fs::path& summary) {
  constexpr std::size_t kPointsInBlock = 1 << 14;
  const Json digest = connection.ask({{"do", "digest"}, {"name", summary.filename()}});
  if (!fs::exists(catch_up_path(summary))) fs::create_hard_link(summary, catch_up_path(summary));
  const fs::path draft = summary.parent_path() / kDigestDraft;
  replace_file(draft, digest.at("bytes").get_ref<const std::string&>());
  SummaryWriter writer(draft);
  std::vector<MetricPoint> points;
  read_points(catch_up_path(summary), [&](const MetricPoint& point) {
    points.push_back(point);
    if (points.size() == kPointsInBlock) writer.write(std::exchange(points, {}));
  });
  writer.write(points);
  fs::rename(draft, summary);
}

}  // namespace

bool mirror_record(Connection& connection, const fs::path& folder, bool with_detail) {
  constexpr std::size_t kFarBehind = 1 << 20;
  constexpr auto kDigestLasts = std::chrono::seconds(30);
  std::map<std::string, std::size_t> offsets;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const fs::path name = entry.path().filename();
    if (is_of_a_record(name) && (with_detail || name.extension() != ".detail"))
      offsets[name] = name == kRemoteOutput ? output_end(entry) : fs::file_size(copy_of(entry));
  }
  const Json answer = connection.ask({{"do", "pull"}, {"offsets", offsets}, {"detail", with_detail}});
  for (const std::string thinned : answer.at("gone")) {
    if (offsets.contains(thinned) && (thinned.ends_with(".detail") || thinned.ends_with(".trace")))
      fs::remove(folder / thinned);
  }
  bool is_whole = true;
  for (const auto& [name, piece] : answer.at("pieces").items()) {
    if (!is_of_a_record(name)) throw Error("the remote machine sent a file that is not part of a run");
    const fs::path file = folder / name;
    const auto& bytes = piece.at("bytes").get_ref<const std::string&>();
    if (name == kRemoteOutput && !bytes.empty()) {
      OutputWriter output(file);
      output.skip_to(piece.value("offset", std::size_t{0}));
      output.append(bytes);
    } else if (!offsets.contains(name) && !bytes.empty()) {
      replace_file(file, bytes);
    } else if (!bytes.empty()) {
      write_all(open_to_append(copy_of(file)), bytes, file);
    }
    const std::size_t left = piece.at("left");
    is_whole = is_whole && left == 0;
    if (left <= kFarBehind || file.extension() != ".summary" || !fs::exists(file)) continue;
    if (copy_of(file) == file || fs::last_write_time(file) + kDigestLasts < fs::file_time_type::clock::now())
      show_digest(connection, file);
  }
  for (const fs::path& summary : summaries_in(folder)) {
    const Json piece = answer.at("pieces").value(summary.filename(), Json::object());
    if (copy_of(summary) == summary || piece.value("left", std::size_t{0}) > 0) continue;
    fs::rename(catch_up_path(summary), summary);
    fs::remove(catch_up_path(summary));  // rename leaves both names if they are hard links to one file.
  }
  return is_whole;
}

}  // namespace stallwatch::targets
