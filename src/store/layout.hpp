// Where a host's files are in a run's folder.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace stallwatch {

std::filesystem::path summary_path(const std::filesystem::path& folder, std::string_view host);
std::filesystem::path segment_path(const std::filesystem::path& summary, int number);

// A cache of what the dashboard has made of the summary.
std::filesystem::path index_path(const std::filesystem::path& summary);
// Where the summary or its index is written anew, before it takes that place.
std::filesystem::path draft_path(const std::filesystem::path& summary);
// What a detached job printed.
std::filesystem::path output_path(const std::filesystem::path& summary);
// Whoever records the run ends it once this file is there.
std::filesystem::path stop_path(const std::filesystem::path& summary);

// It is there while all of the host's ranks wait and make no progress.
std::filesystem::path stalled_path(const std::filesystem::path& summary);

// Of a whole run. docs/run-format.md says what each holds.
inline constexpr const char* kPlanFile = "remote.plan";
inline constexpr const char* kMachineFile = "remote.json";
inline constexpr const char* kStewardLock = "remote.lock";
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

// Both are sorted by name.
std::vector<std::filesystem::path> summaries_in(const std::filesystem::path& folder);
std::vector<std::filesystem::path> segments_of(const std::filesystem::path& summary);

// Also those that a kill has left behind.
std::vector<std::filesystem::path> drafts_in(const std::filesystem::path& folder);

}  // namespace stallwatch
