#include "inference/model_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <format>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "analysis/units.hpp"
#include "base/gzip_reader.hpp"
#include "base/text.hpp"
#include "inference/error.hpp"

namespace stallwatch::inference {
namespace {

namespace fs = std::filesystem;

struct stat examine(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || access(path.c_str(), R_OK) != 0)
    throw ModelError(STALLWATCH_NOT_FOUND, system_failure("cannot read " + path.string()).what());
  if (!S_ISREG(status.st_mode)) {
    throw ModelError(STALLWATCH_NOT_A_FILE,
                     path.string() + (S_ISDIR(status.st_mode) ? " is a folder; name the .onnx file in it"
                                                              : " is not a regular file"));
  }
  return status;
}

ModelError no_model(const fs::path& path, std::string_view why) {
  return {STALLWATCH_NOT_A_MODEL, std::format("{} is not an ONNX model: {}", path.string(), why)};
}

void reject_other_formats(const fs::path& path, std::string_view head) {
  if (head.empty()) throw no_model(path, "it is empty");
  if (head.starts_with("version https://git-lfs")) throw no_model(path, "it is a Git LFS pointer; run git lfs pull");
  if (head.starts_with("PK\3\4")) throw no_model(path, "it is a zip archive, perhaps a PyTorch checkpoint");
}

// Counts the bytes without keeping them, so that rejecting an oversized file takes no memory.
std::int64_t count_unpacked(const fs::path& path, std::int64_t most) {
  GzipReader file(path);
  std::int64_t bytes = 0;
  for (auto piece = file.next(); !piece.empty(); piece = file.next()) {
    bytes += std::ssize(piece);
    if (bytes <= most) continue;
    throw ModelError(STALLWATCH_TOO_LARGE, std::format("{} unpacks to more than the limit of {}", path.string(),
                                                       format_mebibytes(mib_of_bytes(most))));
  }
  if (!file.damage().empty()) throw no_model(path, file.damage());
  return bytes;
}

std::string stamp_of(const struct stat& status) {
  return std::format("{} {} {} {}.{}\n", status.st_dev, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

// A tensor names its file in a protobuf pair: the key "location", then a value with a length of one or two bytes.
std::set<std::string> find_weight_files(const fs::path& path) {
  constexpr std::string_view kKey = "\x0a\x08location\x12";
  std::set<std::string> names;
  std::string text;
  GzipReader file(path);
  for (auto piece = file.next(); !piece.empty(); piece = file.next()) {
    text.erase(0, text.size() - std::min<std::size_t>(text.size(), PATH_MAX));
    text.append(piece.data(), piece.size());
    for (std::size_t at = 0; (at = text.find(kKey, at)) != std::string::npos && at + kKey.size() + 2 <= text.size();) {
      at += kKey.size();
      std::size_t size = static_cast<unsigned char>(text[at++]);
      if (size >= 0x80) size += (static_cast<std::size_t>(static_cast<unsigned char>(text[at++])) - 1) * 0x80;
      names.insert(text.substr(at, size));
    }
  }
  return names;
}

std::optional<nlohmann::json> read_setting(const fs::path& file, const char* key) {
  std::error_code absent;
  if (fs::file_size(file, absent) > (16 << 20) || absent) return std::nullopt;
  const auto settings = nlohmann::json::parse(std::ifstream(file), nullptr, false);
  const nlohmann::json::json_pointer place(key);
  return settings.contains(place) ? std::optional(settings[place]) : std::nullopt;
}

}  // namespace

void check_model_path(const fs::path& path) { examine(path); }

std::string identify(const ModelFile& file) {
  const fs::path folder = file.path.parent_path();
  std::string identity = folder.string() + stamp_of(examine(file.path));
  for (const std::string& name : find_weight_files(file.path)) {
    if (struct stat status{}; stat((folder / name).c_str(), &status) == 0) identity += stamp_of(status);
  }
  return identity;
}

ModelFile open_model_file(const fs::path& path, std::int64_t most_unpacked_bytes) {
  ModelFile model{.bytes = examine(path).st_size};
  model.path = fs::canonical(fs::absolute(path).parent_path()) / path.filename();
  GzipReader file(path);
  auto piece = file.next();
  if (file.is_compressed()) model.bytes = count_unpacked(path, most_unpacked_bytes);
  reject_other_formats(path, {piece.data(), piece.size()});
  if (!file.is_compressed()) return model;
  std::string& bytes = model.unpacked.emplace();
  bytes.reserve(static_cast<std::size_t>(model.bytes));
  for (; !piece.empty() && std::ssize(bytes) < model.bytes; piece = file.next())
    bytes.append(piece.data(), piece.size());
  return model;
}

std::optional<std::int64_t> find_sample_rate(const fs::path& path) {
  const fs::path folder = path.parent_path();
  const fs::path repository = folder.filename() == "onnx" ? folder.parent_path() : folder;
  for (const auto& [file, key] : {std::pair{fs::path(path.string() + ".json"), "/audio/sample_rate"},
                                  {folder / "preprocessor_config.json", "/sampling_rate"},
                                  {repository / "preprocessor_config.json", "/sampling_rate"},
                                  {repository / "config.json", "/sampling_rate"}}) {
    if (const auto rate = read_setting(file, key); rate && rate->is_number()) return rate->get<std::int64_t>();
  }
  return std::nullopt;
}

bool pools_first_token(const fs::path& path) {
  return std::ranges::any_of(
      std::array{path.parent_path(), path.parent_path().parent_path()}, [](const fs::path& folder) {
        const auto setting = read_setting(folder / "1_Pooling/config.json", "/pooling_mode_cls_token");
        return setting && setting->is_boolean() && setting->get<bool>();
      });
}

}  // namespace stallwatch::inference
