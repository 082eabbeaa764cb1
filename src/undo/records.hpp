// The journal's file. A record is written before the change that it describes, and says how to undo it.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stallwatch::undo {

// These are in a journal's folder. The file's modification time is when the trial was last known to run.
inline constexpr const char* kJournalFile = "journal";
inline constexpr const char* kSavedFolder = "saved";

struct Record {
  enum class Kind : char {
    created = 'c',
    removed = 'r',  // `other` is the file itself, or a copy of it.
    removed_folder = 'f',
    moved = 'm',        // `other` is where it went.
    overwritten = 'o',  // `other` is a copy of its contents.
    appended = 'a',
    attributes = 't',
  };

  Kind kind{};
  std::filesystem::path path;
  std::filesystem::path other;
  struct stat before{};  // Only the inode, the mode, the owner, the size and the times are stored.
  std::int64_t written_s = 0;
  std::size_t offset = 0;  // This is where the record begins in the file.
};

std::string encode(const Record& record);
// Stops at a record that is cut short or damaged, whose change was never made.
std::vector<Record> decode(std::string_view bytes);

}  // namespace stallwatch::undo
