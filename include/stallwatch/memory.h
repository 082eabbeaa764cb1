/* The C ABI for memory snapshots and regions. They work inside and outside `stallwatch run`. */
#ifndef STALLWATCH_MEMORY_H
#define STALLWATCH_MEMORY_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stallwatch/stallwatch.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STALLWATCH_UNKNOWN_BYTES INT64_C(-1)
#define STALLWATCH_OWN_DEVICE (-1)

typedef enum { STALLWATCH_NO_VRAM, STALLWATCH_PER_PROCESS, STALLWATCH_DEVICE_WIDE } stallwatch_vram_scope;

/* Any amount may be STALLWATCH_UNKNOWN_BYTES, and any text empty. */
typedef struct {
  int64_t ram_bytes; /* This process's resident set. */
  int64_t vram_bytes;
  stallwatch_vram_scope vram_scope;
  char vram_source[16];
  int32_t device_index; /* The index in nvidia-smi, or -1 if there is no GPU. */
  char device_name[96];
  int64_t device_total_bytes;
  int64_t device_free_bytes;
  int64_t device_used_bytes;
} stallwatch_snapshot;

/* The amounts are signed. There is no VRAM part if its scope is STALLWATCH_NO_VRAM. */
typedef struct {
  int has_ram;
  double ram_mib;
  double vram_mib;
  stallwatch_vram_scope vram_scope;
} stallwatch_memory_delta;

/* STALLWATCH_OWN_DEVICE selects the GPU where this process holds the most memory, or else the first that it may use.
 * The first call opens the NVIDIA driver, which can take a second. */
STALLWATCH_API stallwatch_snapshot stallwatch_memory_snapshot(int32_t device) STALLWATCH_NOEXCEPT;

STALLWATCH_API stallwatch_memory_delta
stallwatch_memory_difference(const stallwatch_snapshot* before, const stallwatch_snapshot* after) STALLWATCH_NOEXCEPT;

/* Like snprintf, both return the length of the whole text, which has no final newline.
 * The first writes one line. The second writes one for RAM and one for VRAM, each with both values. */
STALLWATCH_API size_t stallwatch_memory_format_delta(char* text, size_t room, const char* label,
                                                     const stallwatch_memory_delta* delta) STALLWATCH_NOEXCEPT;
STALLWATCH_API size_t stallwatch_memory_format_change(char* text, size_t room, const char* label,
                                                      const stallwatch_snapshot* before,
                                                      const stallwatch_snapshot* after) STALLWATCH_NOEXCEPT;

typedef struct {
  stallwatch_snapshot before;
  stallwatch_snapshot after;
  int64_t ram_peak_bytes;
  int64_t vram_peak_bytes; /* This has the same scope as the difference. */
} stallwatch_region_result;

typedef struct stallwatch_region stallwatch_region;

/* Regions may nest and overlap. Ending a region frees it, and ending a null one gives unknown amounts. */
STALLWATCH_API stallwatch_region* stallwatch_region_begin(const char* name, int32_t device) STALLWATCH_NOEXCEPT;
STALLWATCH_API stallwatch_region_result stallwatch_region_end(stallwatch_region* region) STALLWATCH_NOEXCEPT;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
