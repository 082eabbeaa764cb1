// What is added to the job's environment so that its processes find the hooks and the arena.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stallwatch {

// In the Python package; it holds only a sitecustomize module.
inline constexpr const char* kBootFolder = "_boot";

inline constexpr const char* kLibrary = "libstallwatch.so";
inline constexpr const char* kCudaInjection = "CUDA_INJECTION64_PATH";

std::vector<std::string> current_environment();

// CUDA loads only one.
bool has_another_profiler();

// `package` is the folder of the Python package, or empty to load no hooks.
std::vector<std::string> job_environment(std::vector<std::string> environment, const std::string& arena_address,
                                         const std::filesystem::path& run_folder, const std::filesystem::path& package,
                                         const std::vector<std::string>& without, bool traces_kernels = false);

}  // namespace stallwatch
