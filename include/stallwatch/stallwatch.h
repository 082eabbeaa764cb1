/* The C ABI of the stallwatch probe.
 *
 * Every function is inert outside `stallwatch run`. None blocks, throws or changes errno, and all
 * may be called from any thread. Events describe the calling thread. */
#ifndef STALLWATCH_STALLWATCH_H
#define STALLWATCH_STALLWATCH_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(__clang__)
#define STALLWATCH_API __attribute__((visibility("default"), noplt))
#else
#define STALLWATCH_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
#define STALLWATCH_NOEXCEPT noexcept
extern "C" {
#else
#define STALLWATCH_NOEXCEPT
#endif

/* Non-zero while this process is recorded. Read it through stallwatch_recording(). */
extern __attribute__((visibility("default"))) int stallwatch_active;

static inline int stallwatch_recording(void) STALLWATCH_NOEXCEPT {
  return __atomic_load_n(&stallwatch_active, __ATOMIC_RELAXED);
}

/* An interned name: the same text gives the same value in every process of a job. */
typedef uint32_t stallwatch_name;
STALLWATCH_API stallwatch_name stallwatch_intern(const char* text, size_t size) STALLWATCH_NOEXCEPT;

/* From now on this thread is one replica of the stage. */
STALLWATCH_API void stallwatch_stage(stallwatch_name stage) STALLWATCH_NOEXCEPT;
/* From now on this thread is a helper: its CPU time is attributed to the stage. */
STALLWATCH_API void stallwatch_assist(stallwatch_name stage) STALLWATCH_NOEXCEPT;
/* Call this on a pool's worker, which joins the stage and works on `items` items until the task ends. */
STALLWATCH_API void stallwatch_task_begin(stallwatch_name stage, uint32_t items) STALLWATCH_NOEXCEPT;
STALLWATCH_API void stallwatch_task_end(void) STALLWATCH_NOEXCEPT;

/* Spans nest on one thread. */
STALLWATCH_API void stallwatch_span_begin(stallwatch_name name) STALLWATCH_NOEXCEPT;
STALLWATCH_API void stallwatch_span_end(stallwatch_name name) STALLWATCH_NOEXCEPT;
/* Marks a call into a library that has its own threads, whose CPU time is attributed to the caller. */
STALLWATCH_API void stallwatch_call_begin(stallwatch_name name) STALLWATCH_NOEXCEPT;
STALLWATCH_API void stallwatch_call_end(stallwatch_name name) STALLWATCH_NOEXCEPT;

#define STALLWATCH_CURRENT_STEP INT64_C(-1)
STALLWATCH_API void stallwatch_metric(stallwatch_name name, double value, int64_t step) STALLWATCH_NOEXCEPT;
/* One step has ended, having handled `items` samples (0 if not known). */
STALLWATCH_API void stallwatch_step(uint32_t items) STALLWATCH_NOEXCEPT;

typedef enum { STALLWATCH_INFO, STALLWATCH_WARNING, STALLWATCH_ERROR } stallwatch_level;
STALLWATCH_API void stallwatch_message(stallwatch_level level, const char* text, size_t size) STALLWATCH_NOEXCEPT;

/* Identifies one of your own queues. Create it with stallwatch_channel_make and keep it with the queue. */
typedef struct {
  uint32_t id;
  stallwatch_name name;
  uint32_t capacity;
  uint32_t announced_by; /* The last process that described it to the recorder. */
} stallwatch_channel;

#define STALLWATCH_UNBOUNDED UINT32_C(0)
#define STALLWATCH_UNKNOWN_DEPTH UINT32_MAX

/* `name` may be 0: the channel is then named after its producers and consumers. A `shared_key`
 * other than 0 makes it one channel in all the processes that give that key. */
STALLWATCH_API stallwatch_channel stallwatch_channel_make(stallwatch_name name, uint32_t capacity,
                                                          uint64_t shared_key) STALLWATCH_NOEXCEPT;
/* `count` items went in or came out, which left `depth` in the channel. */
STALLWATCH_API void stallwatch_put(stallwatch_channel* channel, uint32_t count, uint32_t depth) STALLWATCH_NOEXCEPT;
STALLWATCH_API void stallwatch_get(stallwatch_channel* channel, uint32_t count, uint32_t depth) STALLWATCH_NOEXCEPT;

typedef enum {
  STALLWATCH_WAIT_GET,       /* Waiting for an item: the stage is starved. */
  STALLWATCH_WAIT_PUT,       /* Waiting for room: the stage is blocked. */
  STALLWATCH_WAIT_LOCK,      /* Waiting for a lock that another thread holds. */
  STALLWATCH_WAIT_CONDITION, /* Waiting to be signalled. */
  STALLWATCH_WAIT_FUTURE,    /* Waiting for a result. */
  STALLWATCH_WAIT_JOIN       /* Waiting for a thread or process to end. */
} stallwatch_wait;

/* Report a wait only when the thread really has to wait. `channel` is null for the other reasons.
 * Waits do not nest. */
STALLWATCH_API void stallwatch_wait_begin(stallwatch_wait reason, stallwatch_channel* channel) STALLWATCH_NOEXCEPT;
STALLWATCH_API void stallwatch_wait_end(void) STALLWATCH_NOEXCEPT;
/* A get or a put gave up: it timed out, or was told not to wait. */
STALLWATCH_API void stallwatch_miss(stallwatch_wait reason, stallwatch_channel* channel) STALLWATCH_NOEXCEPT;

/* This thread has just taken a lock, or is about to release it. Predictions need these for a contended lock:
 * report its next STALLWATCH_HOLDS_AFTER_A_WAIT holds after each wait, or all of them. */
STALLWATCH_API void stallwatch_hold(const void* lock) STALLWATCH_NOEXCEPT;
STALLWATCH_API void stallwatch_release(const void* lock) STALLWATCH_NOEXCEPT;
#define STALLWATCH_HOLDS_AFTER_A_WAIT 64

/* A tracer reports a range in up to four records: its start and end on the host, and on a device.
 * They are joined by `id`, and may come in any order, from any thread of the process and in any call. */
typedef struct {
  uint64_t id;
  int64_t timestamp;  /* Unix time in nanoseconds, or 0 for now. */
  const char* name;   /* This and `domain` are read only from the host's start record. */
  const char* domain; /* This may be null. */
  int32_t device;     /* This is STALLWATCH_HOST in the host's records. */
  uint8_t is_end;
  uint8_t has_device_side; /* In a host record, this says that two device records will follow. */
} stallwatch_marker;

#define STALLWATCH_HOST (-1)

STALLWATCH_API void stallwatch_markers(const stallwatch_marker* records, size_t count) STALLWATCH_NOEXCEPT;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
