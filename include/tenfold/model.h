// A compiled model, for C++. This wraps the C API, throws the errors of <tenfold/error.h> and needs only the runtime.
#pragma once

#include <tenfold/error.h>
#include <tenfold/runtime.h>

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tenfold {

/// Copies share the loaded code and weights, and any number of threads may run it at once.
class Model {
 public:
  /// A view of the caller's array.
  struct Input {
    std::string name;  ///< Empty for the next input that is not optional.
    const void* data = nullptr;
    tenfold_dtype dtype = TENFOLD_FLOAT32;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides = {};  ///< In bytes; empty for dense and row-major.
  };

  /// A dense, row-major array that belongs to the caller.
  struct Output {
    tenfold_dtype dtype = TENFOLD_FLOAT32;
    std::vector<int64_t> shape;
    std::shared_ptr<void> data;
    size_t bytes = 0;

    template <class T>
    std::span<T> as() const {
      return {static_cast<T*>(data.get()), bytes / sizeof(T)};
    }
  };

  /// A row of a profile.
  struct Step {
    std::string name;
    std::vector<std::string> sources;  ///< The model's nodes that it computes.
    double seconds = 0;
    int64_t flops = 0;
    int64_t bytes = 0;
  };

  class Cache;

  /// `threads` is how much of the process's pool the model may use, or 0 for all of it.
  static Model load(const std::string& path, int threads = 0) {
    tenfold_model* model = nullptr;
    check(tenfold_load(path.c_str(), threads, &model));
    return Model({model, tenfold_unload});
  }

  /// Shares the file's pages with other processes. It may be replaced by a rename, but not written in place.
  static Model load_mapped(const std::string& path, int threads = 0) {
    tenfold_model* model = nullptr;
    check(tenfold_load_mapped(path.c_str(), threads, &model));
    return Model({model, tenfold_unload});
  }

  /// Uses an artifact in memory, which must be aligned to 64 bytes, without copying it.
  static Model load(std::shared_ptr<const void> artifact, size_t size, int threads = 0) {
    tenfold_model* model = nullptr;
    check(tenfold_load_in_place(artifact.get(), size, threads, &model));
    return Model({model, [artifact = std::move(artifact)](tenfold_model* loaded) { tenfold_unload(loaded); }});
  }

  /// Copies an artifact from any memory.
  static Model load_copy(const void* artifact, size_t size, int threads = 0) {
    tenfold_model* model = nullptr;
    check(tenfold_load_copy(artifact, size, threads, &model));
    return Model({model, tenfold_unload});
  }

  void save(const std::string& path) const { check(tenfold_save(handle(), path.c_str())); }

  const tenfold_description& description() const { return *tenfold_describe(handle()); }
  std::span<const tenfold_tensor_spec> inputs() const {
    const tenfold_description& about = description();
    return {about.inputs, about.input_count};
  }
  std::span<const tenfold_tensor_spec> outputs() const {
    const tenfold_description& about = description();
    return {about.outputs, about.output_count};
  }
  /// The inputs that a cache took the place of.
  std::span<const tenfold_tensor_spec> cached() const { return {description().cached, description().cached_count}; }

  /// For a model that was compiled with `kv_cache`: an empty cache for `capacity` tokens, or with 0 one that grows.
  Cache new_cache(int64_t capacity = 0) const;

  /// The results are in the order of `outputs()`.
  std::vector<Output> run(const std::vector<Input>& arguments) const {
    std::vector<tenfold_output> raw(outputs().size());
    check(tenfold_run(handle(), views_of(arguments).data(), arguments.size(), raw.data()));
    return adopt(raw);
  }

  /// For a model whose shapes are all fixed: reads each input from, and writes each output to, dense row-major memory.
  void run_into(const std::vector<const void*>& sources, const std::vector<void*>& destinations) const {
    if (sources.size() != inputs().size() || destinations.size() != outputs().size()) {
      throw InvalidInput("run_into needs a pointer for each input and each output");
    }
    std::vector<Input> arguments;
    for (size_t i = 0; i < sources.size(); ++i) {
      arguments.push_back({inputs()[i].name, sources[i], inputs()[i].dtype, fixed_shape(inputs()[i])});
    }
    std::vector<tenfold_output> raw(destinations.size());
    for (size_t i = 0; i < raw.size(); ++i) {
      fixed_shape(outputs()[i]);
      raw[i].buffer = destinations[i];
      raw[i].capacity = SIZE_MAX;
    }
    check(tenfold_run(handle(), views_of(arguments).data(), arguments.size(), raw.data()));
    adopt(raw);  // Frees what stood in for a null destination.
  }

  /// Runs once, and says what each kernel cost.
  std::vector<Step> profile(const std::vector<Input>& arguments) const {
    std::vector<tenfold_output> raw(outputs().size());
    std::vector<tenfold_step_cost> costs(description().step_count);
    check(tenfold_profile(handle(), views_of(arguments).data(), arguments.size(), raw.data(), costs.data()));
    adopt(raw);
    return steps_of(costs);
  }

  /// For calling the C API directly, which allocates nothing.
  const tenfold_model* handle() const { return model_.get(); }

  /// Throws the error that a status of the C API stands for.
  static void check(tenfold_status status) {
    switch (status) {
      case TENFOLD_OK: return;
      case TENFOLD_INVALID_MODEL: throw InvalidModel(tenfold_last_error());
      case TENFOLD_INVALID_INPUT: throw InvalidInput(tenfold_last_error());
      case TENFOLD_UNSUPPORTED: throw Unsupported(tenfold_last_error());
      case TENFOLD_INTERNAL_ERROR: throw InternalError(tenfold_last_error());
      case TENFOLD_STOPPED: throw Error(tenfold_last_error());
    }
  }

 private:
  explicit Model(std::shared_ptr<tenfold_model> model) : model_(std::move(model)) {}

  static std::vector<tenfold_input> views_of(const std::vector<Input>& arguments) {
    std::vector<tenfold_input> views;
    views.reserve(arguments.size());
    for (const auto& [name, data, dtype, shape, strides] : arguments) {
      if (!strides.empty() && strides.size() != shape.size())
        throw InvalidInput("an input needs a stride for each axis");
      views.push_back({name.empty() ? nullptr : name.c_str(), data, dtype, shape.size(), shape.data(),
                       strides.empty() ? nullptr : strides.data()});
    }
    return views;
  }

  static std::vector<int64_t> fixed_shape(const tenfold_tensor_spec& spec) {
    std::vector<int64_t> shape;
    for (const tenfold_dimension& dimension : std::span(spec.shape, spec.rank)) {
      if (dimension.size < 0) throw InvalidInput(std::string("the shape of '") + spec.name + "' is not fixed");
      shape.push_back(dimension.size);
    }
    return shape;
  }

  /// Takes ownership of an output, if the runtime allocated it.
  static Output adopt(const tenfold_output& raw, const tenfold_tensor_spec& spec) {
    const std::shared_ptr<void> data(raw.buffer == nullptr ? raw.data : nullptr, tenfold_release);
    return {spec.dtype, {raw.shape, raw.shape + spec.rank}, data, raw.bytes};
  }

  std::vector<Output> adopt(const std::vector<tenfold_output>& raw) const {
    std::vector<Output> results;
    results.reserve(raw.size());
    for (size_t i = 0; i < raw.size(); ++i) results.push_back(adopt(raw[i], outputs()[i]));
    return results;
  }

  std::vector<Step> steps_of(const std::vector<tenfold_step_cost>& costs) const {
    std::vector<Step> steps;
    for (size_t i = 0; i < costs.size(); ++i) {
      const auto& [name, source_count, sources] = description().steps[i];
      steps.push_back({name, {sources, sources + source_count}, costs[i].seconds, costs[i].flops, costs[i].bytes});
    }
    return steps;
  }

  std::shared_ptr<tenfold_model> model_;
};

/// The keys and values of one batch of sequences, which stay in place from step to step. It keeps its model loaded, and
/// serves one call at a time. What throws leaves it as it was.
class Model::Cache {
 public:
  /// Runs the model, and adds the new tokens.
  std::vector<Output> run(const std::vector<Input>& arguments) { return step(arguments, nullptr); }
  std::vector<Step> profile(const std::vector<Input>& arguments) {
    std::vector<tenfold_step_cost> costs(model_.description().step_count);
    step(arguments, costs.data());
    return model_.steps_of(costs);
  }

  int64_t length() const { return tenfold_cache_length(handle()); }
  /// 0 for one that grows.
  int64_t capacity() const { return tenfold_cache_capacity(handle()); }
  void set_capacity(int64_t capacity) { check(tenfold_cache_set_capacity(cache_.get(), capacity)); }
  /// Keeps the first `length` tokens.
  void truncate(int64_t length) { check(tenfold_cache_truncate(cache_.get(), length)); }
  void reset() { truncate(0); }

  Cache copy() const {
    tenfold_cache* made = nullptr;
    check(tenfold_cache_copy(handle(), &made));
    return {model_, made};
  }
  /// A copy of one of the model's `cached()` tensors.
  Output read(size_t tensor) const {
    tenfold_output raw{};
    check(tenfold_cache_read(handle(), tensor, &raw));
    return adopt(raw, model_.cached()[tensor]);
  }
  /// Replaces the contents by copies of all of those.
  void write(const std::vector<Input>& pasts) {
    check(tenfold_cache_write(cache_.get(), views_of(pasts).data(), pasts.size()));
  }

  const Model& model() const { return model_; }
  tenfold_cache* handle() const { return cache_.get(); }

 private:
  friend class Model;
  struct Free {
    void operator()(tenfold_cache* cache) const { tenfold_cache_free(cache); }
  };

  Cache(Model model, tenfold_cache* cache) : model_(std::move(model)), cache_(cache) {}

  std::vector<Output> step(const std::vector<Input>& arguments, tenfold_step_cost* costs) {
    std::vector<tenfold_output> raw(model_.outputs().size());
    check(tenfold_cache_run(cache_.get(), views_of(arguments).data(), arguments.size(), raw.data(), costs));
    return model_.adopt(raw);
  }

  Model model_;
  std::unique_ptr<tenfold_cache, Free> cache_;
};

inline Model::Cache Model::new_cache(int64_t capacity) const {
  tenfold_cache* made = nullptr;
  check(tenfold_cache_create(handle(), capacity, &made));
  return {*this, made};
}

}  // namespace tenfold
