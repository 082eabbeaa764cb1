// Reads chosen time ranges of a host's detail, skipping the other blocks by their headers.
#pragma once

#include <filesystem>

#include "timeline/detail.hpp"

namespace stallwatch {

DetailSource open_detail(const std::filesystem::path& summary);

}  // namespace stallwatch
