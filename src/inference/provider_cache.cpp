#include "inference/provider_cache.hpp"

#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include <format>
#include <fstream>

#include "base/environment.hpp"
#include "base/gzip_reader.hpp"
#include "base/text.hpp"
#include "system/files.hpp"

namespace stallwatch::inference {
namespace {

namespace fs = std::filesystem;

// The host name is left out, because a container gets a new one each time.
std::string describe_machine() {
  std::string text = std::format("{} {} {}", usable_cores(), environment_variable("CUDA_VISIBLE_DEVICES"),
                                 environment_variable("LD_LIBRARY_PATH"));
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line) && !line.empty();) {
    if (line.starts_with("model") || line.starts_with("flags") || line.starts_with("CPU part")) text += line;
  }
  text += read_file("/proc/driver/nvidia/version").value_or("");
  std::error_code absent;
  for (const auto& gpu : fs::directory_iterator("/proc/driver/nvidia/gpus", absent))
    text += read_file(gpu.path() / "information").value_or("");
  return text;
}

std::uint64_t hash_contents(const ModelFile& file) {
  GzipReader contents(file.path);
  std::uint64_t hash = 0;
  for (auto piece = contents.next(); !piece.empty(); piece = contents.next())
    hash = XXH3_64bits_withSeed(piece.data(), piece.size(), hash);
  return hash;
}

}  // namespace

ProviderCache::ProviderCache(const ModelFile& file, const ModelOptions& options,
                             std::span<const stallwatch_tensor> inputs) {
  std::string key = std::format("{} {} {} {} {} {}", runtime().version, join(runtime().providers, ","),
                                describe_machine(), options.threads, options.batch, options.task);
  for (const auto& [name, size] : options.sizes) key += std::format(" {}={}", name, size);
  for (const stallwatch_tensor& input : inputs) key += describe(input);
  for (const auto& [provider, pairs] : options.provider_options) {
    for (const auto& [name, value] : pairs) key += std::format(" {}.{}={}", provider, name, value);
  }
  const std::string cache = environment_variable("XDG_CACHE_HOME");
  if (cache.empty() && environment_variable("HOME").empty()) return;
  path_ = (cache.empty() ? fs::path(environment_variable("HOME")) / ".cache" : fs::path(cache)) / "stallwatch" /
          "providers" / std::format("{:016x}", XXH3_64bits_withSeed(key.data(), key.size(), hash_contents(file)));
}

// The file has a line for each candidate: its name, its time in nanoseconds or a dash, and why it was rejected.
std::vector<Candidate> ProviderCache::load() const {
  std::vector<Candidate> candidates;
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    const auto cells = split(line, "\t");
    if (cells.size() < 2 || !std::ranges::contains(runtime().providers, cells[0])) return {};
    candidates.emplace_back(std::string(cells[0]), parse_integer(cells[1]),
                            cells.size() > 2 ? std::string(cells[2]) : "");
    if (!candidates.back().run_ns && candidates.back().refusal.empty()) return {};
  }
  return candidates;
}

void ProviderCache::store(const std::vector<Candidate>& candidates) const {
  if (path_.empty()) return;
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  const fs::path draft = std::format("{}.{}", path_.string(), syscall(SYS_gettid));
  std::ofstream file(draft);
  for (const auto& [provider, run_ns, refusal] : candidates)
    file << provider << '\t' << (run_ns ? std::to_string(*run_ns) : "-") << '\t' << printable(refusal) << '\n';
  file.close();
  if (file) fs::rename(draft, path_, ignored);
  fs::remove(draft, ignored);
}

}  // namespace stallwatch::inference
