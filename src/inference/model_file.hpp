// A model's file, checked and if need be unpacked.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace stallwatch::inference {

// Protobuf reads no larger message; bigger models keep their weights in other files.
inline constexpr std::int64_t kMostUnpackedBytes = std::int64_t{2} << 30;

struct ModelFile {
  std::filesystem::path path;  // absolute, with its links kept: other files lie beside the link
  std::int64_t bytes = 0;      // unpacked
  std::optional<std::string> unpacked;
};

// Each throws ModelError.

void check_model_path(const std::filesystem::path& path);
ModelFile open_model_file(const std::filesystem::path& path, std::int64_t most_unpacked_bytes);
// Differs once the file, or one with its weights, has changed.
std::string identify(const ModelFile& file);

// From the settings that Hugging Face and Piper keep beside a model.
std::optional<std::int64_t> find_sample_rate(const std::filesystem::path& path);
bool pools_first_token(const std::filesystem::path& path);

}  // namespace stallwatch::inference
