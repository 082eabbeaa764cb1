#include "undo/records.hpp"

#include <array>
#include <format>
#include <sstream>

namespace stallwatch::undo {

// A record is three fields that each end in a null byte, which is the one byte that no path holds.
std::string encode(const Record& record) {
  const struct stat& was = record.before;
  return std::format("{} {} {} {} {} {} {} {} {} {} {}{}{}{}{}{}", static_cast<char>(record.kind), record.written_s,
                     was.st_ino, was.st_mode, was.st_uid, was.st_gid, was.st_size, was.st_atim.tv_sec,
                     was.st_atim.tv_nsec, was.st_mtim.tv_sec, was.st_mtim.tv_nsec, '\0', record.path.native(), '\0',
                     record.other.native(), '\0');
}

std::vector<Record> decode(std::string_view bytes) {
  std::vector<Record> records;
  for (std::size_t at = 0; at < bytes.size();) {
    Record record{.offset = at};
    std::array<std::string, 3> fields;
    for (std::string& field : fields) {
      const std::size_t end = bytes.find('\0', at);
      if (end == std::string_view::npos) return records;
      field = bytes.substr(at, end - at);
      at = end + 1;
    }
    char kind = 0;
    struct stat& was = record.before;
    std::istringstream numbers(fields[0]);
    numbers >> kind >> record.written_s >> was.st_ino >> was.st_mode >> was.st_uid >> was.st_gid >> was.st_size >>
        was.st_atim.tv_sec >> was.st_atim.tv_nsec >> was.st_mtim.tv_sec >> was.st_mtim.tv_nsec;
    if (!numbers || !std::string_view("crfmoat").contains(kind) || !fields[1].starts_with('/')) return records;
    record.kind = static_cast<Record::Kind>(kind);
    record.path = fields[1];
    record.other = fields[2];
    records.push_back(std::move(record));
  }
  return records;
}

}  // namespace stallwatch::undo
