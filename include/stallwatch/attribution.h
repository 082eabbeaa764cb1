/* The C ABI that finds a pipeline's bottleneck stage from its totals alone. It needs no recorder. */
#ifndef STALLWATCH_ATTRIBUTION_H
#define STALLWATCH_ATTRIBUTION_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stallwatch/stallwatch.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Times are summed over the stage's replicas. */
typedef struct {
  const char* name;
  int64_t replicas;
  int64_t alive_ns;
  int64_t cpu_ns;
  int64_t starved_ns;
  int64_t blocked_ns;
} stallwatch_stage_totals;

typedef struct {
  const char* producer;
  const char* consumer;
  int64_t capacity;
  int64_t puts;
  int64_t gets;
  double item_ns; /* The channel's depth, integrated over time. */
} stallwatch_channel_totals;

/* The same figures as in a report's `stages[]`. An unknown value is NaN. */
typedef struct {
  int64_t items;
  double cpu_ms_per_item, exec_ms_per_item, stall_ms_per_item;
  double starved_share, blocked_share, cpu_share, exec_share;
  double cpu_pct_of_pipeline, in_fill_pct, out_fill_pct, pressure;
} stallwatch_stage_figures;

/* Writes one of `figures` for each stage. Returns the index of the stage under most pressure, or -1 if none ran. */
STALLWATCH_API ptrdiff_t stallwatch_attribute(int64_t wall_ns, const stallwatch_stage_totals* stages,
                                              size_t stage_count, const stallwatch_channel_totals* channels,
                                              size_t channel_count,
                                              stallwatch_stage_figures* figures) STALLWATCH_NOEXCEPT;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
