/* The C ABI for ONNX models, run by the ONNX Runtime that the user has installed.
 *
 * It works inside and outside `stallwatch run`. Every function may be called from any thread. A fallible one
 * returns null on success, or an error that the caller must free. */
#ifndef STALLWATCH_MODEL_H
#define STALLWATCH_MODEL_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stallwatch/stallwatch.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  STALLWATCH_NOT_FOUND = 1,
  STALLWATCH_NOT_A_FILE,
  STALLWATCH_NOT_A_MODEL,
  STALLWATCH_NOT_LOADED,
  STALLWATCH_WRONG_INPUT,
  STALLWATCH_PROVIDER_UNAVAILABLE,
  STALLWATCH_INFERENCE_FAILED,
  STALLWATCH_TOO_LARGE
} stallwatch_error_code;

typedef struct {
  stallwatch_error_code code;
  const char* message;
  const char* name; /* This and the next two are set only for a wrong input. */
  const char* expected;
  const char* given;
} stallwatch_error;

STALLWATCH_API void stallwatch_error_free(stallwatch_error* error) STALLWATCH_NOEXCEPT;

/* The values match ONNX's element types. */
typedef enum {
  STALLWATCH_NO_TENSOR = 0, /* A sequence, a map, or a type that is not listed here. */
  STALLWATCH_FLOAT32 = 1,
  STALLWATCH_UINT8 = 2,
  STALLWATCH_INT8 = 3,
  STALLWATCH_UINT16 = 4,
  STALLWATCH_INT16 = 5,
  STALLWATCH_INT32 = 6,
  STALLWATCH_INT64 = 7,
  STALLWATCH_STRING = 8,
  STALLWATCH_BOOL = 9,
  STALLWATCH_FLOAT16 = 10,
  STALLWATCH_FLOAT64 = 11,
  STALLWATCH_UINT32 = 12,
  STALLWATCH_UINT64 = 13,
  STALLWATCH_BFLOAT16 = 16
} stallwatch_type;

/* Returns a name such as "float32". */
STALLWATCH_API const char* stallwatch_type_name(stallwatch_type type) STALLWATCH_NOEXCEPT;

typedef struct {
  const char* data;
  size_t size;
} stallwatch_text;

/* A row-major view that owns nothing. The elements of a string tensor are stallwatch_text. */
typedef struct {
  const char* name; /* Null or empty matches the input by position. */
  stallwatch_type type;
  size_t rank;
  const int64_t* shape;
  const void* data;
  int32_t sample_rate; /* Above 0 marks mono audio, whose mask, length and rate inputs are filled in. */
} stallwatch_tensor;

/* Writes the tensor's elements as floats. Returns 0 if they are not numbers. */
STALLWATCH_API int stallwatch_tensor_to_floats(const stallwatch_tensor* tensor, float* into) STALLWATCH_NOEXCEPT;

typedef struct {
  const char* provider; /* Null or empty means the first provider named. */
  const char* key;
  const char* value;
} stallwatch_provider_option;

typedef struct {
  const char* name; /* This is empty for an unnamed dimension. */
  int64_t size;     /* This is -1 for a free dimension. */
} stallwatch_dimension;

/* A zeroed struct gives the defaults. */
typedef struct {
  /* "auto", or comma-separated names. Unavailable providers are skipped, as long as one remains. */
  const char* providers;
  const stallwatch_provider_option* provider_options;
  size_t provider_option_count;
  int32_t threads;  /* The number of threads in each session. */
  int32_t sessions; /* Concurrent runs are spread over the sessions. */
  uint8_t never_spins;
  uint8_t skips_warm_up;
  const stallwatch_tensor* warm_up_inputs; /* Synthetic inputs are used if there are none. */
  size_t warm_up_input_count;
  const stallwatch_dimension* warm_up_sizes; /* These size the synthetic inputs. */
  size_t warm_up_size_count;
  const char* task; /* A hint for "auto": "vision", "text" or "audio". */
  int32_t sample_rate;
  int64_t most_unpacked_bytes; /* This limits the decompressed size of a gzipped model. */
} stallwatch_model_options;

typedef struct {
  const char* name;
  stallwatch_type type;
  const char* type_name;
  size_t rank;
  const stallwatch_dimension* shape;
} stallwatch_tensor_info;

typedef struct {
  const char* name; /* The name of a provider, a node or an operator. */
  const char* op;   /* This is empty for a provider. */
  const char* provider;
  int64_t nodes;     /* This is -1 if unknown. */
  double time_share; /* This is NaN if unknown. */
  int64_t bytes;     /* The output bytes of one run. */
} stallwatch_share;

typedef struct {
  const char* provider;
  double run_ms;       /* This is NaN if it did not run. */
  const char* refusal; /* Says why it was rejected, or is empty. */
} stallwatch_candidate;

#define STALLWATCH_LIST(Type) \
  struct {                    \
    const Type* items;        \
    size_t count;             \
  }

/* A time that was not measured is NaN. */
typedef struct {
  const char* path;
  const char* runtime_version;
  const char* provider; /* The first provider in use. */
  int32_t sample_rate;  /* This is 0 if unknown. */
  uint8_t is_choice_remembered;
  uint8_t pools_first_token; /* The embedding is the first token's, not the mean of all. */
  double load_ms;
  double first_run_ms;
  double steady_ms;
  double fallback_share;
  STALLWATCH_LIST(stallwatch_tensor_info) inputs, outputs;
  STALLWATCH_LIST(stallwatch_share) providers, operators, fallback_nodes, copies;
  STALLWATCH_LIST(stallwatch_candidate) candidates; /* The providers that "auto" measured. */
  STALLWATCH_LIST(stallwatch_text) requested_providers, metadata_keys, metadata_values;
} stallwatch_model_info;

#undef STALLWATCH_LIST

/* Handles to one file with the same options share their sessions, until the last is unloaded. */
typedef struct stallwatch_model stallwatch_model;

/* Names ONNX Runtime's library, or its folder, for use when STALLWATCH_ONNXRUNTIME is not set. */
STALLWATCH_API void stallwatch_runtime_hint(const char* path) STALLWATCH_NOEXCEPT;
/* The names last as long as the process. */
STALLWATCH_API stallwatch_error* stallwatch_runtime_providers(const stallwatch_text** names,
                                                              size_t* count) STALLWATCH_NOEXCEPT;

/* `options` may be null. */
STALLWATCH_API stallwatch_error* stallwatch_model_load(const char* path, const stallwatch_model_options* options,
                                                       stallwatch_model** model) STALLWATCH_NOEXCEPT;
/* The result is valid until the handle is freed. */
STALLWATCH_API const stallwatch_model_info* stallwatch_model_describe(const stallwatch_model* model)
    STALLWATCH_NOEXCEPT;
STALLWATCH_API int stallwatch_model_is_loaded(const stallwatch_model* model) STALLWATCH_NOEXCEPT;
/* Runs in progress finish, and later ones fail. */
STALLWATCH_API void stallwatch_model_unload(stallwatch_model* model) STALLWATCH_NOEXCEPT;
STALLWATCH_API void stallwatch_model_free(stallwatch_model* model) STALLWATCH_NOEXCEPT;
/* Calls `see` for each model that is loaded. */
STALLWATCH_API void stallwatch_model_list(void (*see)(const stallwatch_model_info* info, void* context),
                                          void* context) STALLWATCH_NOEXCEPT;

/* Outputs stay valid after their model is freed. */
typedef struct {
  const stallwatch_tensor* tensors;
  size_t count;
} stallwatch_outputs;

/* If `wanted` is empty, this returns every output that is a tensor. */
STALLWATCH_API stallwatch_error* stallwatch_model_run(stallwatch_model* model, const stallwatch_tensor* inputs,
                                                      size_t input_count, const char* const* wanted,
                                                      size_t wanted_count,
                                                      stallwatch_outputs** outputs) STALLWATCH_NOEXCEPT;
STALLWATCH_API void stallwatch_outputs_free(stallwatch_outputs* outputs) STALLWATCH_NOEXCEPT;

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
