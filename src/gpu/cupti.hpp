// The CUPTI that goes with the job's CUDA, and its records as ours.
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

// The job's own copy if it has one, else the system's. Null if there is none.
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
  STALLWATCH_CUPTI(flush, cuptiActivityFlushAll);
  STALLWATCH_CUPTI(next_record, cuptiActivityGetNextRecord);
  STALLWATCH_CUPTI(count_dropped, cuptiActivityGetNumDroppedRecords);

  // Why it cannot be used, with the remedy. Empty if it can.
  [[nodiscard]] std::string objection() const;
};

class RecordReader {
 public:
  explicit RecordReader(const Cupti& cupti) : cupti_(cupti) {}

  // Sends a buffer's records to the recorder. Any thread may call it.
  void read(std::span<std::uint8_t> buffer);
  // Those that records have named since the last call.
  std::set<int> take_devices();

 private:
  void read_record(const CUpti_Activity& record);
  void read_call(const CUpti_ActivityAPI& call);
  void send_work(const auto& record, Work work, NameId name, std::uint64_t bytes);
  NameId name_kernel(const char* mangled);

  const Cupti& cupti_;
  std::mutex mutex_;
  std::unordered_map<std::string, NameId> kernel_names_;
  std::unordered_map<std::uint64_t, NameId> call_names_;  // kNoName for a call that says nothing
  std::set<int> devices_;
};

}  // namespace stallwatch::gpu
