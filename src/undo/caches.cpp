#include "undo/caches.hpp"

#include <algorithm>

#include "base/environment.hpp"

namespace stallwatch::undo {

namespace fs = std::filesystem;

bool is_within(const fs::path& path, const fs::path& folder) {
  const std::string& text = path.native();
  const std::size_t length = folder.native().size();
  return text.starts_with(folder.native()) && (text.size() == length || text[length] == '/' || length == 1);
}

Caches::Caches() {
  const auto set_or = [](const char* variable, const fs::path& usual) {
    return environment_variable(variable).empty() ? usual : fs::path(environment_variable(variable));
  };
  const fs::path home = set_or("HOME", "/nonexistent");
  const fs::path cache = set_or("XDG_CACHE_HOME", home / ".cache");
  const fs::path hugging_face = set_or("HF_HOME", cache / "huggingface");
  for (const fs::path& folder :
       {set_or("HF_HUB_CACHE", hugging_face / "hub"), set_or("HF_XET_CACHE", hugging_face / "xet"),
        set_or("HF_DATASETS_CACHE", hugging_face / "datasets") / "downloads",
        set_or("TORCH_HOME", cache / "torch") / "hub", cache / "torch" / "kernels",
        set_or("TORCH_EXTENSIONS_DIR", cache / "torch_extensions"), set_or("TORCHINDUCTOR_CACHE_DIR", "/proc"),
        set_or("TRITON_CACHE_DIR", home / ".triton"), set_or("CUDA_CACHE_PATH", home / ".nv" / "ComputeCache"),
        set_or("PIP_CACHE_DIR", cache / "pip"), set_or("UV_CACHE_DIR", cache / "uv"),
        set_or("PYTHONPYCACHEPREFIX", "/proc")}) {
    std::error_code unreadable;
    const fs::path real = fs::weakly_canonical(fs::absolute(folder) / "x", unreadable).parent_path();
    // A variable that names the project's folder, or the home folder, must not switch the protection off.
    if (!unreadable && !is_within(fs::current_path(), real) && !is_within(home, real)) folders_.push_back(real);
  }
}

bool Caches::contains(const fs::path& path) const {
  const std::string& text = path.native();
  // A lock file that a killed build leaves would block every later build of that extension.
  if (path.filename() == "lock") return false;
  // These are known by name, because a job may choose their folder itself.
  const bool is_a_named_cache =
      text.contains("/models--") || text.contains("/datasets--") || text.contains("/torchinductor_");
  const bool is_installed_bytecode =
      text.contains("/__pycache__") && (text.contains("-packages/") || text.contains("/lib/python"));
  return is_a_named_cache || is_installed_bytecode ||
         std::ranges::any_of(folders_, [&](const fs::path& folder) { return is_within(path, folder); });
}

}  // namespace stallwatch::undo
