// Reads chosen stretches of a host's detail, by the headers of its blocks.
#pragma once

#include <filesystem>

#include "timeline/detail.hpp"

namespace stallwatch {

DetailSource open_detail(const std::filesystem::path& summary);

}  // namespace stallwatch
