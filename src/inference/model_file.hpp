// Validates a model's file, and decompresses it if necessary.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace stallwatch::inference {

// Protobuf cannot read a larger message, so bigger models keep their weights in other files.
inline constexpr std::int64_t kMostUnpackedBytes = std::int64_t{2} << 30;

struct ModelFile {
  // The path is absolute but keeps its symlinks, because related files lie beside the link.
  std::filesystem::path path;
  std::int64_t bytes = 0;  // This is the decompressed size.
  std::optional<std::string> unpacked;
};

// Both functions throw ModelError.

void check_model_path(const std::filesystem::path& path);
ModelFile open_model_file(const std::filesystem::path& path, std::int64_t most_unpacked_bytes);
// Returns a string that changes whenever the file or one of its weight files changes.
std::string identify(const ModelFile& file);

// Both read the configuration files that Hugging Face and Piper keep beside a model.
std::optional<std::int64_t> find_sample_rate(const std::filesystem::path& path);
bool pools_first_token(const std::filesystem::path& path);

}  // namespace stallwatch::inference
