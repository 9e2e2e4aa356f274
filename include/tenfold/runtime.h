// The C API of Tenfold's runtime: load a compiled model, describe it and run it.
// Any number of threads may use one model at once. An artifact is native code: trust it as you would a library.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TENFOLD_OK,
  TENFOLD_INVALID_MODEL,  ///< The artifact is malformed, or its file can't be read or written.
  TENFOLD_INVALID_INPUT,  ///< The arguments don't fit the model, which stays usable.
  TENFOLD_UNSUPPORTED,    ///< This machine or this version of the runtime can't do it.
  TENFOLD_INTERNAL_ERROR,
  TENFOLD_STOPPED,  ///< The thread's `tenfold_stop_check` ended the call. The model stays usable.
} tenfold_status;

/// One line that names the cause of this thread's last failure. It is valid until the next one.
const char* tenfold_last_error(void);

/// Element types, by ONNX's numbers.
typedef int32_t tenfold_dtype;
enum {
  TENFOLD_FLOAT32 = 1,
  TENFOLD_UINT8 = 2,
  TENFOLD_INT8 = 3,
  TENFOLD_UINT16 = 4,
  TENFOLD_INT16 = 5,
  TENFOLD_INT32 = 6,
  TENFOLD_INT64 = 7,
  TENFOLD_BOOL = 9,
  TENFOLD_FLOAT16 = 10,
  TENFOLD_FLOAT64 = 11,
  TENFOLD_UINT32 = 12,
  TENFOLD_UINT64 = 13,
  TENFOLD_BFLOAT16 = 16,
  // An element of these lies in the low bits of a byte of its own.
  TENFOLD_FLOAT8E4M3FN = 17,
  TENFOLD_FLOAT8E4M3FNUZ = 18,
  TENFOLD_FLOAT8E5M2 = 19,
  TENFOLD_FLOAT8E5M2FNUZ = 20,
  TENFOLD_UINT4 = 21,
  TENFOLD_INT4 = 22,
  TENFOLD_FLOAT4E2M1 = 23,
  TENFOLD_FLOAT8E8M0 = 24,
  TENFOLD_UINT2 = 25,
  TENFOLD_INT2 = 26,
  TENFOLD_FLOAT6E2M3 = 27,
  TENFOLD_FLOAT6E3M2 = 28,
};

enum { TENFOLD_MAX_RANK = 32 };

// Loading. `threads` is how much of the process's pool the model may use, or 0 for all of it.

typedef struct tenfold_model tenfold_model;

/// Reads the file, so the model is safe from whatever happens to it later.
tenfold_status tenfold_load(const char* path, int threads, tenfold_model** model);
/// Maps the file, so that processes share its weights. It may be replaced by a rename, but not written in place.
tenfold_status tenfold_load_mapped(const char* path, int threads, tenfold_model** model);
/// Copies the artifact, so `data` may be freed at once.
tenfold_status tenfold_load_copy(const void* data, size_t size, int threads, tenfold_model** model);
/// Uses the artifact in place: `data` must be aligned to 64 bytes and outlive the model.
tenfold_status tenfold_load_in_place(const void* data, size_t size, int threads, tenfold_model** model);
/// Writes the artifact. A reader of `path` sees the old file or the new one, never a part. A link is followed, and the
/// file keeps its permissions.
tenfold_status tenfold_save(const tenfold_model* model, const char* path);
/// No call may be in progress. Outputs outlive their model. Accepts null.
void tenfold_unload(tenfold_model* model);

// Describing. What the description points to lives as long as the model.

typedef struct {
  int64_t size;      ///< -1 when it is known only at run time.
  const char* name;  ///< May be empty. Input dimensions of one name must be equal.
} tenfold_dimension;

typedef struct {
  const char* name;
  tenfold_dtype dtype;
  size_t rank;
  const tenfold_dimension* shape;
  bool optional;  ///< An input with a default value.
} tenfold_tensor_spec;

/// A kernel: one row of a profile.
typedef struct {
  const char* name;
  size_t source_count;
  const char* const* sources;  ///< The model's nodes that it computes.
} tenfold_step_spec;

typedef struct {
  const char* target;  ///< The CPU that the chosen code was compiled for.
  int threads;         ///< The most that one call uses. After a fork, describe the model again.
  size_t input_count, output_count, step_count;
  const tenfold_tensor_spec* inputs;
  const tenfold_tensor_spec* outputs;
  const tenfold_step_spec* steps;
  size_t weight_bytes;
  const void* artifact;  ///< The whole of it, as `tenfold_save` writes it.
  size_t artifact_bytes;
  size_t cached_count;
  const tenfold_tensor_spec* cached;  ///< The inputs that a cache took the place of.
} tenfold_description;

const tenfold_description* tenfold_describe(const tenfold_model* model);

// Running.

/// Read in place when it is dense, row-major and aligned to its element size, and copied otherwise.
typedef struct {
  const char* name;  ///< Null for the next input that is not optional.
  const void* data;
  tenfold_dtype dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides;  ///< In bytes; null for dense and row-major.
} tenfold_input;

typedef struct {
  // Set by the caller.
  void* buffer;     ///< Aligned to the element size, and apart from the inputs. Null lets the runtime allocate.
  size_t capacity;  ///< Of `buffer`, in bytes.

  // Set by a call that succeeds.
  void* data;  ///< Dense and row-major: `buffer`, or else memory to pass to `tenfold_release`.
  size_t bytes;
  int64_t shape[TENFOLD_MAX_RANK];
} tenfold_output;

/// `outputs` has an element for each of the model's outputs. A call that fails leaves nothing to release.
tenfold_status tenfold_run(const tenfold_model* model, const tenfold_input* inputs, size_t input_count,
                           tenfold_output* outputs);

/// Frees an output that the runtime allocated, from any thread. Accepts null.
void tenfold_release(void* data);

/// What a step cost in one call, summed over its launches.
typedef struct {
  double seconds;
  int64_t flops;
  int64_t bytes;
} tenfold_step_cost;

/// Runs like `tenfold_run`, and fills in `costs`, which has an element for each step.
tenfold_status tenfold_profile(const tenfold_model* model, const tenfold_input* inputs, size_t input_count,
                               tenfold_output* outputs, tenfold_step_cost* costs);

/// Between the iterations of a model's loops, the calling thread asks `should_stop`, unless that is null.
typedef struct {
  bool (*should_stop)(void* context);
  void* context;
} tenfold_stop_check;

/// Sets the check for this thread's calls, and gives the one before.
tenfold_stop_check tenfold_set_stop_check(tenfold_stop_check check);

// Decoding. A model that was compiled with `kv_cache` runs through a cache, which holds one batch of sequences. A model
// may have any number of caches, each of which serves one call at a time. What fails leaves a cache as it was.

typedef struct tenfold_cache tenfold_cache;

/// An empty cache for at most `capacity` tokens, or with 0 one that grows. The model must outlive it.
tenfold_status tenfold_cache_create(const tenfold_model* model, int64_t capacity, tenfold_cache** cache);
/// A cache with the same contents, which goes its own way from here.
tenfold_status tenfold_cache_copy(const tenfold_cache* cache, tenfold_cache** copy);
/// No call may be in progress. Accepts null.
void tenfold_cache_free(tenfold_cache* cache);

/// Runs like `tenfold_run`, and adds the new tokens to the cache. `costs` is null, or as for `tenfold_profile`.
tenfold_status tenfold_cache_run(tenfold_cache* cache, const tenfold_input* inputs, size_t input_count,
                                 tenfold_output* outputs, tenfold_step_cost* costs);

/// The tokens that it holds.
int64_t tenfold_cache_length(const tenfold_cache* cache);
int64_t tenfold_cache_capacity(const tenfold_cache* cache);
tenfold_status tenfold_cache_set_capacity(tenfold_cache* cache, int64_t capacity);
/// Keeps the first `length` tokens. After 0, the next step may have another batch size.
tenfold_status tenfold_cache_truncate(tenfold_cache* cache, int64_t length);

/// Copies out one of the description's `cached` tensors, as the original model would take it.
tenfold_status tenfold_cache_read(const tenfold_cache* cache, size_t tensor, tenfold_output* output);
/// Replaces the contents by copies of `pasts`, which has all of the `cached` tensors.
tenfold_status tenfold_cache_write(tenfold_cache* cache, const tenfold_input* pasts, size_t past_count);

#ifdef __cplusplus
}
#endif
