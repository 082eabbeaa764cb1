#include "store/layout.hpp"

#include <algorithm>
#include <cctype>
#include <format>

#include <unistd.h>
#include "base/text.hpp"

namespace stallwatch {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_in(const fs::path& folder, std::string_view extension, std::string_view start = "") {
  std::vector<fs::path> files;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, unreadable)) {
    if (const std::string_view path = entry.path().native();
        path.ends_with(extension) && path.substr(path.rfind('/') + 1).starts_with(start))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> numbered_files_of(const fs::path& summary, std::string_view extension) {
  auto files = files_in(summary.parent_path(), extension, summary.stem().native() + '.');
  std::erase_if(files, [&](const fs::path& file) { return file.stem().stem() != summary.stem(); });
  return files;
}

}  // namespace

fs::path summary_path(const fs::path& folder, std::string_view host) {
  std::string name(host.empty() ? "host" : host);
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  return folder / (name + ".summary");
}

fs::path segment_path(const fs::path& summary, int number) {
  return fs::path(summary).replace_extension(std::format("{:08}.detail", number));
}

fs::path trace_path(const fs::path& summary, int number) {
  return fs::path(summary).replace_extension(std::format("{:08}.trace", number));
}

fs::path profile_request_path(const fs::path& summary) { return fs::path(summary).replace_extension("profiling"); }
fs::path raw_profile_path(const fs::path& summary) { return fs::path(summary).replace_extension("raw-profile"); }
fs::path index_path(const fs::path& summary) { return fs::path(summary).replace_extension("index"); }
fs::path draft_path(const fs::path& summary) {
  return fs::path(summary).replace_extension(std::format("{}.draft", getpid()));
}
fs::path output_path(const fs::path& summary) { return fs::path(summary).replace_extension("output"); }
fs::path stop_path(const fs::path& summary) { return fs::path(summary).replace_extension("stop"); }
fs::path stalled_path(const fs::path& summary) { return fs::path(summary).replace_extension("stalled"); }

int segment_number(const fs::path& segment) {
  const std::string stem = segment.stem();
  return static_cast<int>(parse_integer(stem.substr(stem.rfind('.') + 1)).value_or(-1));
}

std::vector<fs::path> summaries_in(const fs::path& folder) { return files_in(folder, ".summary"); }

std::vector<fs::path> drafts_in(const fs::path& folder) { return files_in(folder, ".draft"); }

std::vector<fs::path> segments_of(const fs::path& summary) { return numbered_files_of(summary, ".detail"); }

std::vector<fs::path> traces_of(const fs::path& summary) { return numbered_files_of(summary, ".trace"); }

}  // namespace stallwatch
