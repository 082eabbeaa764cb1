// The CUDA driver API of the library that the job has loaded. Unlike the runtime API, it leaves no sticky error for the
// job to find.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstring>

#include "base/library.hpp"
#include "events/device.hpp"
#include "probe/hook_api.hpp"

namespace stallwatch::gpu {

// Each function is loaded by the name given. The header maps several to later names that have the same types.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares the member
#define STALLWATCH_DRIVER(member, function) \
  Imported<decltype(function), CUDA_ERROR_NOT_FOUND> member { library, #function }
// NOLINTEND(bugprone-macro-parentheses)

struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  STALLWATCH_DRIVER(version, cuDriverGetVersion);
  STALLWATCH_DRIVER(current_context, cuCtxGetCurrent);
  STALLWATCH_DRIVER(current_device, cuCtxGetDevice);
  STALLWATCH_DRIVER(device_uuid, cuDeviceGetUuid);
  STALLWATCH_DRIVER(device_name, cuDeviceGetName);
  STALLWATCH_DRIVER(create_event, cuEventCreate);
  STALLWATCH_DRIVER(record_event, cuEventRecord);
  STALLWATCH_DRIVER(query_event, cuEventQuery);
  STALLWATCH_DRIVER(time_between, cuEventElapsedTime);
  STALLWATCH_DRIVER(query_stream, cuStreamQuery);
  STALLWATCH_DRIVER(is_capturing, cuStreamIsCapturing);
  STALLWATCH_DRIVER(allocate_pinned, cuMemHostAlloc);
  STALLWATCH_DRIVER(download, cuMemcpyDtoHAsync_v2);
  STALLWATCH_DRIVER(slice_uuid, cuDeviceGetUuid_v2);
  STALLWATCH_DRIVER(swap_capture_mode, cuThreadExchangeStreamCaptureMode);

  // Tells the recorder the device's UUID, because the job's device numbers differ from NVML's.
  void announce(CUdevice device) const {
    CUuuid uuid{};
    std::array<char, 96> name{};
    if (device_uuid(&uuid, device) != CUDA_SUCCESS) return;
    device_name(name.data(), static_cast<int>(name.size() - 1), device);
    // For a MIG slice, the older function gives the whole card's UUID.
    const bool is_a_slice = std::strstr(name.data(), " MIG ") != nullptr && slice_uuid(&uuid, device) == CUDA_SUCCESS;
    std::array<char, 41> text{};
    std::memcpy(text.data(), is_a_slice ? "MIG-" : "GPU-", 4);
    std::size_t size = 4;
    for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
      if (i == 4 || i == 6 || i == 8 || i == 10) text[size++] = '-';
      size += std::snprintf(&text[size], 3, "%02x", static_cast<unsigned char>(uuid.bytes[i]));
    }
    send_record(DeviceRecord{.device = device,
                             .uuid = stallwatch_intern(text.data(), size),
                             .name = stallwatch_intern(name.data(), std::strlen(name.data()))});
  }
};

}  // namespace stallwatch::gpu
