// The bytes are another tool's file, whose kind the importer finds by itself.
#include <bit>
#include <boost/crc.hpp>
#include <ranges>
#include "base/files.hpp"
#include "import/importer.hpp"
#include "targets.hpp"

namespace stallwatch::fuzz {
namespace {

std::string bytes_of(auto number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }

std::string checked(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes + bytes_of(std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xa282ead8U);
}

}  // namespace

void import_file(std::string_view bytes, const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "file.json";
  write_all(open_to_append(file), bytes, file);
  const Import import{
      .paths = {file}, .warn = [](const std::string&) {}, .progress = [](const std::filesystem::path&, std::size_t) {}};
  use_run(run_in(import_files(folder / "runs", import)).value());
}

// TensorBoard's events with "||" between them, since a fuzzer would never find their checksums.
void import_events(std::string_view bytes, const std::filesystem::path& folder) {
  std::string file;
  for (const auto event : bytes | std::views::split(std::string_view("||")))
    file += checked(bytes_of(std::uint64_t{event.size()})) + checked(std::string(event.begin(), event.end()));
  import_file(file, folder);
}
}  // namespace stallwatch::fuzz
