// Copies single numbers from a GPU behind the work that is queued already, and never waits for one.
//
// Each copy goes to a slot of pinned memory that holds a mark until it has arrived, so it needs no event.
#include <atomic>
#include <bit>
#include <new>

#include "gpu/driver.hpp"
#include "gpu/hook_api.hpp"

namespace stallwatch::gpu {
namespace {

// No arithmetic gives this NaN, which is a signalling one.
constexpr std::uint32_t kNotArrived = 0x7fa5'c3e1;
constexpr std::size_t kSlots = 8192;

class Readback {
 public:
  const std::uint32_t* start(const void* number, int device, CUstream stream) {
    CUdevice current = 0;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (driver_.current_device(&current) != CUDA_SUCCESS || current != device ||
        driver_.is_capturing(stream, &capture) != CUDA_SUCCESS || capture != CU_STREAM_CAPTURE_STATUS_NONE ||
        (slots_ == nullptr && !allocate()))
      return nullptr;
    std::uint32_t& slot = slots_[next_ % kSlots];
    if (std::atomic_ref(slot).exchange(kNotArrived) == kNotArrived) return nullptr;
    if (driver_.download(&slot, reinterpret_cast<CUdeviceptr>(number), sizeof slot, stream) != CUDA_SUCCESS) {
      slot = 0;
      return nullptr;
    }
    ++next_;
    return &slot;
  }

 private:
  bool allocate() {
    // In the usual mode, an allocation would break a capture on any stream.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (std::exchange(has_tried_, true) || driver_.swap_capture_mode(&mode) != CUDA_SUCCESS) return false;
    if (void* memory = nullptr;
        driver_.allocate_pinned(&memory, kSlots * sizeof *slots_, CU_MEMHOSTALLOC_PORTABLE) == CUDA_SUCCESS)
      slots_ = static_cast<std::uint32_t*>(std::memset(memory, 0, kSlots * sizeof *slots_));
    driver_.swap_capture_mode(&mode);
    return slots_ != nullptr;
  }

  Driver driver_;
  std::uint32_t* slots_ = nullptr;
  std::size_t next_ = 0;
  bool has_tried_ = false;
};

}  // namespace
}  // namespace stallwatch::gpu

const std::uint32_t* stallwatch_hook_start_readback(const void* number, int device, void* stream) noexcept {
  // It is never freed, since a copy may still be on its way as the process exits.
  static auto* const readback = new (std::nothrow) stallwatch::gpu::Readback;
  return readback != nullptr ? readback->start(number, device, static_cast<CUstream>(stream)) : nullptr;
}

bool stallwatch_hook_finish_readback(const std::uint32_t* slot, float* number) noexcept {
  const std::uint32_t bits = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
  *number = std::bit_cast<float>(bits);
  return bits != stallwatch::gpu::kNotArrived;
}
