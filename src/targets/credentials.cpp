#include "targets/credentials.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace stallwatch::targets {
namespace {

namespace fs = std::filesystem;

// Each pattern matches the last one or two components of a path, in lower case.
constexpr std::string_view kCredentialPatterns =
    ".env* *.env .netrc _netrc .git-credentials .pypirc .npmrc .pgpass .my.cnf .htpasswd .vault-token "
    ".ssh .gnupg .password-store id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks "
    "*.keystore *.keytab *.kdbx "
    ".aws .azure .gcloud .gsutil .kube .oci .runpod .kaggle .lambda_cloud .mc .s3cfg .boto .passwd-s3fs .modal.toml "
    ".databrickscfg .dockercfg .terraformrc .comet.config .vast_api_key kaggle.json kubeconfig rclone.conf "
    ".config/gcloud .config/gh .config/hub .config/doctl .config/vastai .docker/config.json .dvc/config.local "
    ".cargo/credentials* .huggingface/token huggingface/token huggingface/stored_tokens "
    "credentials.json credentials.tfrc.json application_default_credentials.json client_secret*.json "
    ".secrets secrets.json secrets.toml secrets.yaml secrets.yml .secrets.* *.tfstate *.tfstate.backup "
    ".bash_history .zsh_history";

constexpr std::size_t kLongestKeyFile = 1 << 16;

bool is_credential_name(const std::string& folder, const std::string& name) {
  static const auto patterns = split(kCredentialPatterns, " ") | std::ranges::to<std::vector<std::string>>();
  const std::string both = folder + '/' + name;
  return !name.ends_with(".pub") && std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), (pattern.contains('/') ? both : name).c_str(), 0) == 0;
  });
}

// Source code that parses keys contains the header line too, so in the middle of a file a key's body must follow it.
bool holds_private_key(std::string_view text) {
  constexpr std::string_view kBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  constexpr std::size_t kShortestBody = 40;
  if (text.starts_with("PuTTY-User-Key-File-") || text.contains("\nAGE-SECRET-KEY-1")) return true;
  for (std::size_t at = 0; (at = text.find("-----BEGIN ", at)) != std::string_view::npos; ++at) {
    const std::size_t end = text.find("-----", at + 5);
    if (end == std::string_view::npos || !text.substr(at, end - at).contains("PRIVATE KEY")) continue;
    const std::string_view body = text.substr(end + 5, 256);
    const bool is_own_line = (at == 0 || text[at - 1] == '\n') && (body.starts_with('\n') || body.starts_with('\r'));
    if (trim(text.substr(0, at)).empty() || (is_own_line && body.contains("Proc-Type"))) return true;
    for (std::size_t start = 0; start < body.size() - std::min(body.size(), kShortestBody); ++start) {
      if (body.substr(start, kShortestBody).find_first_not_of(kBase64) == std::string_view::npos) return true;
    }
  }
  return false;
}

bool is_only_public(const fs::path& file, std::string_view text) {
  return (file.extension() == ".pem" || file.extension() == ".key") && !text.contains("PRIVATE KEY") &&
         (text.contains("-----BEGIN CERTIFICATE") || text.contains("PUBLIC KEY-----"));
}

}  // namespace

fs::path credential_in(const fs::path& path) {
  fs::path start;
  std::string folder;
  for (const fs::path& part : path) {
    start /= part;
    const std::string name = lowercase(part.native());
    if (is_credential_name(std::exchange(folder, name), name)) return start;
  }
  return {};
}

fs::path find_credential(const fs::path& root, const fs::path& file) {
  std::error_code unreadable;
  const fs::path path = root / file;
  const bool is_small = fs::is_regular_file(path, unreadable) && fs::file_size(path, unreadable) <= kLongestKeyFile;
  const std::string text = is_small ? open_to_read(path).read_at(0, kLongestKeyFile) : "";
  const auto marked_by_name = [&](const fs::path& name) {
    const fs::path start = credential_in(name);
    return start == name && is_only_public(name, text) ? fs::path() : start;
  };
  if (fs::path start = marked_by_name(file); !start.empty()) return start;
  // Folder names above the project say nothing about it, so they are dropped from the symlink's target too.
  const fs::path target =
      fs::weakly_canonical(path, unreadable).lexically_relative(fs::weakly_canonical(root, unreadable));
  const bool is_git_config = file.parent_path().filename() == ".git" && file.filename() == "config";
  const bool has_password =
      is_git_config && std::ranges::any_of(split(text, "\n"), [](std::string_view line) {
        return (line.contains("https://") && line.contains('@')) || lowercase(line).contains("authorization");
      });
  return (target != file && !marked_by_name(target).empty()) || holds_private_key(text) || has_password ? file
                                                                                                        : fs::path();
}

}  // namespace stallwatch::targets
