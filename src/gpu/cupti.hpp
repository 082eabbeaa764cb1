// Loads the CUPTI that matches the job's CUDA, and converts its activity records to ours.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <mutex>
#include <set>
#include <span>
#include <string>
#include <unordered_map>

#include "base/library.hpp"
#include "events/device.hpp"

namespace stallwatch::gpu {

// Opens the job's own copy of CUPTI, or else the system's. Returns null if there is none.
void* open_cupti();

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the member
#define STALLWATCH_CUPTI(member, function) \
  Imported<decltype(function), CUPTI_ERROR_API_NOT_IMPLEMENTED> member { library, #function }
// NOLINTEND(bugprone-macro-parentheses)

struct Cupti {
  void* library = open_cupti();
  STALLWATCH_CUPTI(version, cuptiGetVersion);
  STALLWATCH_CUPTI(subscribe, cuptiSubscribe);
  STALLWATCH_CUPTI(unsubscribe, cuptiUnsubscribe);
  STALLWATCH_CUPTI(callback_name, cuptiGetCallbackName);
  STALLWATCH_CUPTI(number_threads_by, cuptiSetThreadIdType);
  STALLWATCH_CUPTI(register_buffers, cuptiActivityRegisterCallbacks);
  STALLWATCH_CUPTI(enable, cuptiActivityEnable);
  STALLWATCH_CUPTI(disable, cuptiActivityDisable);
  STALLWATCH_CUPTI(trace_runtime_call, cuptiActivityEnableRuntimeApi);
  STALLWATCH_CUPTI(trace_driver_call, cuptiActivityEnableDriverApi);
  STALLWATCH_CUPTI(timestamp, cuptiGetTimestamp);
  STALLWATCH_CUPTI(flush, cuptiActivityFlushAll);
  STALLWATCH_CUPTI(next_record, cuptiActivityGetNextRecord);
  STALLWATCH_CUPTI(count_dropped, cuptiActivityGetNumDroppedRecords);

  // Returns why CUPTI cannot be used, with the remedy, or an empty string if it can.
  [[nodiscard]] std::string unavailable_reason() const;
  // Stops the records of the calls that we do not read, which cost the job time, until their kind is enabled again.
  void mute_unread_calls() const;
};

class RecordReader {
 public:
  explicit RecordReader(const Cupti& cupti) : cupti_(cupti) {}

  // Measures CUPTI's clock against ours, since under WSL2 it is the monotonic one.
  void begin_window();
  // Sends a buffer's records to the recorder, and returns false if one had no times. Any thread may call it.
  bool read(std::span<std::uint8_t> buffer);
  // Returns the devices that records have named since the last call.
  std::set<int> take_devices();

 private:
  void read_record(const CUpti_Activity& record);
  void read_call(const CUpti_ActivityAPI& call);
  void send_work(const auto& record, Work work, NameId name, std::uint64_t bytes);
  NameId name_kernel(const char* mangled);

  const Cupti& cupti_;
  std::mutex mutex_;
  std::unordered_map<std::string, NameId> kernel_names_;
  std::unordered_map<std::uint64_t, NameId> call_names_;  // A call that is not recorded maps to kNoName.
  std::set<int> devices_;
  Nanos to_unix_time_ = 0;
  bool has_all_times_ = true;
};

}  // namespace stallwatch::gpu
