// Builds the job's environment, so that its processes find the hooks and the arena.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace stallwatch {

// This folder of the Python package holds only a sitecustomize module.
inline constexpr const char* kBootFolder = "_boot";

inline constexpr const char* kLibrary = "libstallwatch.so";
inline constexpr const char* kCudaInjection = "CUDA_INJECTION64_PATH";

std::vector<std::string> current_environment();

// Returns whether another tool is injected into CUDA, which loads only one.
bool has_another_profiler();

// Returns `environment` with our variables added. `package` is the Python package's folder, or empty to load no hooks.
std::vector<std::string> job_environment(std::vector<std::string> environment, const std::string& arena_address,
                                         const std::filesystem::path& run_folder, const std::filesystem::path& package,
                                         const std::vector<std::string>& without, bool traces_kernels = false);

}  // namespace stallwatch
