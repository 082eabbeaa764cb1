// The names of the files in a run's folder.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace stallwatch {

std::filesystem::path summary_path(const std::filesystem::path& folder, std::string_view host);
std::filesystem::path segment_path(const std::filesystem::path& summary, int number);
std::filesystem::path trace_path(const std::filesystem::path& summary, int number);

// The dashboard's cache of the summary.
std::filesystem::path index_path(const std::filesystem::path& summary);
// The temporary file in which a summary or index is rewritten before it is renamed into place.
std::filesystem::path draft_path(const std::filesystem::path& summary);
// The captured output of a detached job.
std::filesystem::path output_path(const std::filesystem::path& summary);
// The recorder stops the job once this file exists.
std::filesystem::path stop_path(const std::filesystem::path& summary);
// The recorder takes a profile once this file exists, and removes the file when it has stored or lost that.
std::filesystem::path profile_request_path(const std::filesystem::path& summary);
// The job writes a profile to this file in torch's format, and the recorder converts and removes it.
std::filesystem::path raw_profile_path(const std::filesystem::path& summary);

// This file exists while all of the host's ranks are waiting and making no progress.
std::filesystem::path stalled_path(const std::filesystem::path& summary);

// These files belong to the whole run. docs/run-format.md says what each holds.
inline constexpr const char* kPlanFile = "remote.plan";
inline constexpr const char* kMachineFile = "remote.json";
inline constexpr const char* kSupervisorLock = "remote.lock";
inline constexpr const char* kRemoteOutput = "remote.output";
inline constexpr const char* kStopFile = "remote.stop";
inline constexpr const char* kDiscardFile = "remote.discard";
inline constexpr const char* kFetchFile = "remote.fetch";
inline constexpr const char* kLoginKey = "remote.login";
inline constexpr const char* kKnownHosts = "remote.hosts";
inline constexpr const char* kDigestDraft = "remote.digest";
inline constexpr const char* kMissingFile = "remote.missing";
inline constexpr const char* kLostFile = "remote.lost";
inline constexpr const char* kKeepFile = "job.keep";
inline constexpr const char* kCheckpointFile = "job.checkpoint";

int segment_number(const std::filesystem::path& segment);

// These lists are sorted by name.
std::vector<std::filesystem::path> summaries_in(const std::filesystem::path& folder);
std::vector<std::filesystem::path> segments_of(const std::filesystem::path& summary);
std::vector<std::filesystem::path> traces_of(const std::filesystem::path& summary);

// This includes temporary files that a killed process left behind.
std::vector<std::filesystem::path> drafts_in(const std::filesystem::path& folder);

}  // namespace stallwatch
