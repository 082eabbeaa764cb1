// The bytes are a host's summary with the blocks of its detail behind it; each reader skips the other's.
#include <random>
#include <sstream>
#include "base/files.hpp"
#include "export/csv.hpp"
#include "export/markers.hpp"
#include "export/perfetto.hpp"
#include "export/speedscope.hpp"
#include "runs/followed_run.hpp"
#include "runs/open.hpp"
#include "system/files.hpp"
#include "targets.hpp"
#include "view/html.hpp"
#include "view/json.hpp"
#include "view/text.hpp"

namespace stallwatch::fuzz {

void use_run(const RunLocation& location) {
  const Run run = open_run(location);
  const Report report = open_report(location);
  std::ostringstream out;
  out << render_text(report, {}) << render_json(report)
      << render_html({}, report, trace_history(run), read_curves(location, report, {}));
  FollowedRun followed(location);
  followed.poll();
  while (followed.read_figures() || followed.read_points()) {
  }
  export_csv(location, out);
  MarkerExport(location.summaries.front(), out).write_new();
  export_perfetto(run, location.summaries.front(), out);
  may_refuse([&] { export_speedscope(run, location.summaries.front(), out); });
}

void read_run_file(std::string_view bytes, const std::filesystem::path& folder) {
  for (const char* name : {"host.summary", "host.00000000.detail", "host.00000000.trace"})
    write_all(open_to_append(folder / name), bytes, name);
  use_run(run_in(folder).value());
}

std::string mutate_run_file(std::string_view bytes, unsigned seed, const std::filesystem::path& folder,
                            void (*mutate)(std::string&)) {
  constexpr std::size_t kFileHeader = 16;
  constexpr std::size_t kBlockHeader = 40;
  std::minstd_rand random(seed);
  std::string whole(bytes);
  const std::vector<Block> blocks = scan_blocks(bytes).blocks;
  if (blocks.empty() || random() % 20 == 0) {
    mutate(whole);
    return whole;
  }
  const Block& block = blocks[random() % blocks.size()];
  std::string payload = block.payload().value_or("");
  BlockLabel label = block.label;
  if (random() % 10 == 0) {
    (random() % 2 == 0 ? label.begin_ns : label.end_ns) ^= static_cast<Nanos>(std::uint64_t{1} << (random() % 64));
  } else {
    mutate(payload);
  }
  BlockWriter(folder / "block").append(label, payload);
  return whole.replace(static_cast<std::size_t>(block.stored.data() - bytes.data()) - kBlockHeader,
                       kBlockHeader + block.stored.size(), read_file(folder / "block").value().substr(kFileHeader));
}
}  // namespace stallwatch::fuzz
