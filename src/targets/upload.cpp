#include "targets/upload.hpp"

#include <format>

#include "base/child.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "targets/connection.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

void unpack_remotely(const RemoteSpec& spec, const std::string& part, Child& packer,
                     const std::function<bool()>& should_continue) {
  const std::int64_t timeout_s = 2 * spec.timeout_s;
  Child unpacker(
      remote_command(spec, std::format("(umask 077; mkdir -p {0}) && cd {0} && exec tar --no-same-owner -xf -",
                                       quote_for_shell({spec.folder + '/' + part}))));
  bool is_whole = true;
  for (std::string bytes; is_whole && !(bytes = packer.read(1 << 18, timeout_s)).empty();) {
    if (!should_continue()) throw Error("the upload was cancelled");
    is_whole = unpacker.write(bytes, timeout_s);
  }
  // tar exits with 1 if a file changed while it was read.
  if (is_whole && packer.finish() > 1) throw Error("cannot read the files to upload: " + packer.error_output());
  unpacker.close_input();
  while (!unpacker.read(4096, timeout_s).empty()) {
  }
  if (unpacker.finish() != 0 || !is_whole) {
    const std::string error_output = unpacker.error_output();
    throw Error("cannot send the files: " + (error_output.empty() ? "the machine does not respond" : error_output));
  }
}

}  // namespace

void upload_bundle(const RemoteSpec& spec, const Submission& submission, const std::function<bool()>& should_continue) {
  const fs::path command = fs::read_symlink("/proc/self/exe");
  Child tool({"tar", "-chf", "-", "--exclude=__pycache__", "--exclude=./page", "--exclude=./lib",
              "--exclude=./stallwatch-top", R"(--transform=s,^[^.].*,bin/stallwatch,;s,^\.,stallwatch,)", "-C",
              command.parent_path(), command.filename(), "-C", submission.package, "."});
  unpack_remotely(spec, "tool", tool, should_continue);

  const Descriptor names(memfd_create("files", MFD_CLOEXEC));
  for (const std::string& file : submission.files) write_all(names, file + '\0', "the list of files");
  lseek(names.get(), 0, SEEK_SET);
  Child work({"tar", "-cf", "-", "-C", submission.target.project, "--no-recursion", "--null", "-T", "-"}, &names);
  unpack_remotely(spec, "work", work, should_continue);
}

}  // namespace stallwatch::targets
