#include "targets/parcel.hpp"

#include <format>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "targets/link.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

void unpack_there(const Intent& intent, const std::string& part, Child& packer, const std::function<bool()>& goes_on) {
  const std::int64_t patience_s = 2 * intent.timeout_s;
  Child unpacker(
      command_there(intent, std::format("(umask 077; mkdir -p {0}) && cd {0} && exec tar --no-same-owner -xf -",
                                        quote_for_shell({intent.folder + '/' + part}))));
  bool is_whole = true;
  for (std::string bytes; is_whole && !(bytes = packer.read(1 << 18, patience_s)).empty();) {
    if (!goes_on()) throw Error("the upload was cancelled");
    is_whole = unpacker.write(bytes, patience_s);
  }
  // tar exits with 1 if a file changed while it was read.
  if (is_whole && packer.finish() > 1) throw Error("cannot read the files to upload: " + packer.complaint());
  unpacker.close_input();
  while (!unpacker.read(4096, patience_s).empty()) {
  }
  if (unpacker.finish() != 0 || !is_whole) {
    const std::string complaint = unpacker.complaint();
    throw Error("cannot send the files: " + (complaint.empty() ? "the machine does not respond" : complaint));
  }
}

}  // namespace

void send_parcel(const Intent& intent, const Order& order, const std::function<bool()>& goes_on) {
  const fs::path command = fs::read_symlink("/proc/self/exe");
  Child tool({"tar", "-chf", "-", "--exclude=__pycache__", "--exclude=./page", "--exclude=./lib",
              "--exclude=./stallwatch-top", R"(--transform=s,^[^.].*,bin/stallwatch,;s,^\.,stallwatch,)", "-C",
              command.parent_path(), command.filename(), "-C", order.package, "."});
  unpack_there(intent, "tool", tool, goes_on);

  const Descriptor names(memfd_create("files", MFD_CLOEXEC));
  for (const std::string& file : order.files) write_all(names, file + '\0', "the list of files");
  lseek(names.get(), 0, SEEK_SET);
  Child work({"tar", "-cf", "-", "-C", order.target.project, "--no-recursion", "--null", "-T", "-"}, &names);
  unpack_there(intent, "work", work, goes_on);
}

}  // namespace stallwatch::targets
