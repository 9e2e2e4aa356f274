// <tenfold/runtime.h>: turns exceptions into statuses, and a signature into plain C structures.
#include <tenfold/gpu.h>
#include <tenfold/runtime.h>

#include <atomic>
#include <cstring>
#include <list>
#include <new>

#include "runtime/gpu/cuda_outputs.h"
#include "runtime/message.h"
#include "runtime/program.h"
#include "runtime/stop.h"
#include "support/lists.h"
#include "support/replace_file.h"

using namespace tenfold;
using namespace tenfold::runtime;

struct tenfold_model {
  tenfold_model(FileContents artifact, int threads) : program(std::move(artifact), threads) {
    const Variant& variant = program.variant();
    for (const TensorSpec& spec : variant.signature.inputs) inputs.push_back(view(spec));
    for (const TensorSpec& spec : variant.signature.outputs) outputs.push_back(view(spec));
    for (const StepSpec& spec : variant.signature.steps) steps.push_back(view(spec));
    for (const CacheSpec& spec : variant.signature.cache) cached.push_back(view(spec.past));
    description = {.target = variant.cpu.c_str(),
                   .threads = program.threads(),
                   .input_count = inputs.size(),
                   .output_count = outputs.size(),
                   .step_count = steps.size(),
                   .inputs = inputs.data(),
                   .outputs = outputs.data(),
                   .steps = steps.data(),
                   .weight_bytes = static_cast<size_t>(variant.weight_bytes),
                   .artifact = program.artifact().data(),
                   .artifact_bytes = program.artifact().size(),
                   .cached_count = cached.size(),
                   .cached = cached.data()};
  }

  tenfold_tensor_spec view(const TensorSpec& spec) {
    const auto& shape = shapes.emplace_back(
        mapped(spec.shape, [](const DimensionSpec& d) { return tenfold_dimension{d.size, d.name.c_str()}; }));
    return {spec.name.c_str(), tenfold_dtype(spec.dtype), shape.size(), shape.data(), spec.default_offset >= 0};
  }

  tenfold_step_spec view(const StepSpec& spec) {
    const auto& names = sources.emplace_back(mapped(spec.sources, [](const std::string& s) { return s.c_str(); }));
    return {spec.name.c_str(), names.size(), names.data()};
  }

  Program program;
  mutable tenfold_description description{};

  // What the description points into.
  std::vector<tenfold_tensor_spec> inputs, outputs, cached;
  std::vector<tenfold_step_spec> steps;
  std::list<std::vector<tenfold_dimension>> shapes;
  std::list<std::vector<const char*>> sources;
};

struct tenfold_cache {
  const Program& program;
  KvCache contents;
  mutable std::atomic<bool> is_busy = false;
};

namespace {

thread_local std::string last_error;

/// Runs `body`. The message of a failure starts with `file`, if there is one.
tenfold_status attempt(auto body, const char* file = nullptr) {
  const auto failure = [&](tenfold_status status, const char* message) {
    last_error = file == nullptr ? message : concatenate(quote(file), ": ", message);
    return status;
  };
  try {
    body();
    return TENFOLD_OK;
  } catch (const InvalidModel& error) {
    return failure(TENFOLD_INVALID_MODEL, error.what());
  } catch (const InvalidInput& error) {
    return failure(TENFOLD_INVALID_INPUT, error.what());
  } catch (const Unsupported& error) {
    return failure(TENFOLD_UNSUPPORTED, error.what());
  } catch (const Stopped& error) {
    return failure(TENFOLD_STOPPED, error.what());
  } catch (const std::bad_alloc&) {
    return failure(TENFOLD_UNSUPPORTED, "out of memory");
  } catch (const std::exception& error) {
    return failure(TENFOLD_INTERNAL_ERROR, error.what());
  }
}

/// Runs `body` unless another thread is using the cache.
tenfold_status attempt_alone(const tenfold_cache* cache, auto body) {
  if (cache->is_busy.exchange(true))
    return attempt([] { refuse<InvalidInput>("another call is using the cache; each sequence needs one of its own"); });
  const tenfold_status status = attempt(body);
  cache->is_busy = false;
  return status;
}

tenfold_status load_file(auto open, const char* path, int threads, tenfold_model** model) {
  *model = nullptr;
  FileContents file;
  const tenfold_status status = attempt([&] { file = open(path); });
  return status != TENFOLD_OK ? status : attempt([&] { *model = new tenfold_model(file, threads); }, path);
}

}  // namespace

const char* tenfold_last_error() { return last_error.c_str(); }

tenfold_status tenfold_load(const char* path, int threads, tenfold_model** model) {
  return load_file([](const char* file) { return read_file(file); }, path, threads, model);
}

tenfold_status tenfold_load_mapped(const char* path, int threads, tenfold_model** model) {
  return load_file(map_file, path, threads, model);
}

tenfold_status tenfold_load_copy(const void* data, size_t size, int threads, tenfold_model** model) {
  *model = nullptr;
  return attempt([&] {
    const auto pages = std::make_shared<Pages>(size);
    if (size > 0) std::memcpy(pages->data(), data, size);
    *model = new tenfold_model({{pages, pages->data()}, size}, threads);
  });
}

tenfold_status tenfold_load_in_place(const void* data, size_t size, int threads, tenfold_model** model) {
  *model = nullptr;
  return attempt([&] {
    if (reinterpret_cast<uintptr_t>(data) % abi::alignment != 0) {
      refuse<InvalidModel>("an artifact that is used in place must be aligned to ", abi::alignment, " bytes");
    }
    const std::shared_ptr<const std::byte> unowned(std::shared_ptr<void>(), static_cast<const std::byte*>(data));
    *model = new tenfold_model({unowned, size}, threads);
  });
}

tenfold_status tenfold_save(const tenfold_model* model, const char* path) {
  return attempt([&] { replace_file(path, model->program.artifact()); });
}

void tenfold_unload(tenfold_model* model) { delete model; }

const tenfold_description* tenfold_describe(const tenfold_model* model) {
  // The child of a fork may have other processors.
  const std::atomic_ref described(model->description.threads);
  if (const int threads = model->program.threads(); described != threads) described = threads;
  return &model->description;
}

tenfold_status tenfold_run(const tenfold_model* model, const tenfold_input* inputs, size_t input_count,
                           tenfold_output* outputs) {
  return attempt([&] { model->program.run({inputs, input_count}, outputs, nullptr); });
}

tenfold_status tenfold_profile(const tenfold_model* model, const tenfold_input* inputs, size_t input_count,
                               tenfold_output* outputs, tenfold_step_cost* costs) {
  return attempt([&] { model->program.run({inputs, input_count}, outputs, costs); });
}

void tenfold_release(void* data) { recycle_output(data); }

tenfold_stop_check tenfold_set_stop_check(tenfold_stop_check check) { return exchange_stop_check(check); }

tenfold_status tenfold_cache_create(const tenfold_model* model, int64_t capacity, tenfold_cache** cache) {
  *cache = nullptr;
  return attempt([&] { *cache = new tenfold_cache{model->program, {model->program.variant().signature, capacity}}; });
}

tenfold_status tenfold_cache_copy(const tenfold_cache* cache, tenfold_cache** copy) {
  *copy = nullptr;
  return attempt_alone(cache, [&] { *copy = new tenfold_cache{cache->program, cache->contents}; });
}

void tenfold_cache_free(tenfold_cache* cache) { delete cache; }

tenfold_status tenfold_cache_run(tenfold_cache* cache, const tenfold_input* inputs, size_t input_count,
                                 tenfold_output* outputs, tenfold_step_cost* costs) {
  return attempt_alone(cache, [&] { cache->program.step(cache->contents, {inputs, input_count}, outputs, costs); });
}

int64_t tenfold_cache_length(const tenfold_cache* cache) { return cache->contents.length(); }
int64_t tenfold_cache_capacity(const tenfold_cache* cache) { return cache->contents.capacity(); }

tenfold_status tenfold_cache_set_capacity(tenfold_cache* cache, int64_t capacity) {
  return attempt_alone(cache, [&] { cache->contents.set_capacity(capacity); });
}

tenfold_status tenfold_cache_truncate(tenfold_cache* cache, int64_t length) {
  return attempt_alone(cache, [&] { cache->contents.truncate(length); });
}

tenfold_status tenfold_cache_read(const tenfold_cache* cache, size_t tensor, tenfold_output* output) {
  output->data = nullptr;
  return attempt_alone(cache, [&] { cache->contents.read(tensor, *output); });
}

tenfold_status tenfold_cache_write(tenfold_cache* cache, const tenfold_input* pasts, size_t past_count) {
  return attempt_alone(cache, [&] { cache->contents.write({pasts, past_count}); });
}

// <tenfold/gpu.h>

tenfold_status tenfold_choose_device(const tenfold_model* model, int device) {
  return attempt([&] { model->program.choose_device(device); });
}

tenfold_status tenfold_open_device(const tenfold_model* model) {
  return attempt([&] { model->program.resident(); });
}

tenfold_status tenfold_run_on_stream(const tenfold_model* model, const tenfold_input* inputs, size_t input_count,
                                     tenfold_output* outputs, void* stream) {
  return attempt([&] { model->program.run_on_stream({inputs, input_count}, outputs, stream); });
}

tenfold_status tenfold_share_with_stream(void* data, void* stream) {
  return attempt([&] { cuda::share_output(data, stream); });
}

void tenfold_release_on_device(void* data) { cuda::release_output(data); }
