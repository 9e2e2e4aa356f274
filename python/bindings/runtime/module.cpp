// tenfold._runtime: compiled models, and the errors of both extensions.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <tenfold/gpu.h>
#include <tenfold/model.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/runtime/device_arrays.h"
#include "runtime/cpu.h"

namespace tenfold::python {
namespace {

using namespace nb::literals;

nb::object python_type(const char* name) { return guarded(nb::module_::import_("tenfold.types").attr(name)); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  // What is no C++ exception is Python ending a daemon thread.
  if (thrown == nullptr) sleep_for_ever();
  // "%s" tolerates a message that quotes bytes which are not UTF-8.
  const auto raise = [](const char* kind, const Error& error) {
    PyErr_Format(nb::module_::import_("tenfold.errors").attr(kind).ptr(), "%s", error.what());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const InvalidModel& error) {
    raise("InvalidModel", error);
  } catch (const InvalidInput& error) {
    raise("InvalidInput", error);
  } catch (const Unsupported& error) {
    raise("Unsupported", error);
  } catch (const InternalError& error) {
    raise("InternalError", error);
  } catch (const Error& error) {
    // An exception such as KeyboardInterrupt may be what stopped the call.
    if (PyErr_Occurred() == nullptr) raise("Error", error);
  }
}

nb::list describe(std::span<const tenfold_tensor_spec> specs, bool optional = false) {
  nb::list described;
  for (const tenfold_tensor_spec& spec : specs) {
    if (spec.optional != optional) continue;
    nb::list shape;
    for (const auto& [size, name] : std::span(spec.shape, spec.rank)) {
      shape.append(size >= 0 ? nb::cast(size) : *name != '\0' ? nb::cast(name) : nb::none());
    }
    described.append(python_type("TensorSpec")(spec.name, numpy_dtype(spec.dtype), nb::tuple(shape)));
  }
  return described;
}

// A runner is a model or a cache.

const Model& model_of(Model& model) { return model; }
const Model& model_of(const Model::Cache& cache) { return cache.model(); }

tenfold_status run_raw(const Model& model, std::span<const tenfold_input> inputs, tenfold_output* outputs) {
  return tenfold_run(model.handle(), inputs.data(), inputs.size(), outputs);
}
tenfold_status run_raw(const Model::Cache& cache, std::span<const tenfold_input> inputs, tenfold_output* outputs) {
  return tenfold_cache_run(cache.handle(), inputs.data(), inputs.size(), outputs, nullptr);
}

Arguments::TypeOf input_types(std::span<const tenfold_tensor_spec> specs) {
  return [first = specs.data(), count = specs.size()](const char* name, size_t position) -> tenfold_dtype {
    for (const tenfold_tensor_spec& spec : std::span(first, count)) {
      if (name != nullptr ? std::string_view(spec.name) == name : !spec.optional && position-- == 0) return spec.dtype;
    }
    return 0;
  };
}

/// Uses the C API, since `Model::run` allocates for each array and a small model runs in less time than that takes.
template <class Runner>
std::pmr::vector<nb::object> execute(Runner& runner, Arguments& arguments, nb::handle stop = {}) {
  const auto specs = model_of(runner).outputs();
  std::pmr::vector<tenfold_output> outputs(specs.size(), arguments.arena());
  {
    const Unlocked unlocked(stop);
    Model::check(run_raw(runner, arguments.inputs(), outputs.data()));
  }
  // Each buffer gets its owner before anything else can fail.
  std::pmr::vector<nb::object> arrays(specs.size(), arguments.arena());
  for (size_t i = 0; i < specs.size(); ++i) {
    arrays[i] = nb::capsule(outputs[i].data, [](void* data) noexcept { tenfold_release(data); });
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    arrays[i] = numpy_array(specs[i].dtype, {outputs[i].shape, specs[i].rank}, outputs[i].data, std::move(arrays[i]));
  }
  return arrays;
}

template <class Runner>
nb::object call(Runner& runner, const nb::args& positional, const nb::kwargs& named) {
  Arguments arguments(input_types(model_of(runner).inputs()));
  DeviceCall on_gpu(model_of(runner), arguments);
  for (const nb::handle value : positional) arguments.add(nullptr, value);
  if (named.size() > 0) arguments.add_all(named);
  const auto arrays = on_gpu ? on_gpu.execute() : execute(runner, arguments);
  if (arrays.size() == 1) return arrays.front();
  nb::list all;
  for (const nb::object& array : arrays) all.append(array);
  return nb::tuple(all);
}

template <class Runner>
nb::dict run(Runner& runner, nb::handle feed, nb::handle stop) {
  Arguments arguments(input_types(model_of(runner).inputs()));
  DeviceCall on_gpu(model_of(runner), arguments);
  arguments.add_all(feed);
  const auto arrays = on_gpu ? on_gpu.execute(stop) : execute(runner, arguments, stop);
  nb::dict results;
  for (size_t i = 0; i < arrays.size(); ++i) results[model_of(runner).outputs()[i].name] = arrays[i];
  return results;
}

template <class Runner>
nb::list profile(Runner& runner, nb::handle feed) {
  Arguments arguments(input_types(model_of(runner).inputs()));
  arguments.add_all(feed);
  std::vector<Model::Input> inputs;
  for (const auto& [name, data, dtype, rank, shape, strides] : arguments.inputs()) {
    inputs.push_back({name, data, dtype, {shape, shape + rank}, {strides, strides + (strides != nullptr ? rank : 0)}});
  }
  const std::vector<Model::Step> steps = [&] {
    const Unlocked unlocked;
    return runner.profile(inputs);
  }();

  nb::list rows;
  for (const auto& [name, sources, seconds, flops, bytes] : steps) {
    rows.append(python_type("Step")(name, nb::tuple(nb::cast(sources)), seconds, flops, bytes));
  }
  return rows;
}

/// A model that may use all of this machine may use all of the next one.
std::pair<nb::bytes, int> pickled(const Model& model) {
  const tenfold_description& about = model.description();
  return {nb::bytes(about.artifact, about.artifact_bytes),
          about.threads < runtime::available_cpus() ? about.threads : 0};
}

template <class Runner>
nb::class_<Runner> bind_runner(nb::module_& module, const char* name, const char* description) {
  return nb::class_<Runner>(module, name, description)
      .def("__call__", call<Runner>,
           nb::sig("def __call__(self, *args: tenfold.types.Input, **kwargs: tenfold.types.Input) -> typing.Any"),
           "Runs the model. Gives one array, or a tuple of several.")
      .def(
          "run", run<Runner>, "feed"_a.none(), "stop"_a = nb::none(),
          nb::sig("def run(self, feed: tenfold.types.Feed, stop: typing.Callable[[], bool] | None = None) "
                  "-> dict[str, tenfold.types.Array]"),
          "Runs the model on inputs by name. The outputs are in the graph's order. A loop fails once `stop()` is true.")
      .def("profile", profile<Runner>, "feed"_a.none(),
           nb::sig("def profile(self, feed: tenfold.types.Feed) -> list[tenfold.types.Step]"),
           "Runs the model once, and gives a row for each kernel.");
}

nb::dict read_cache(const Model::Cache& cache) {
  nb::dict pasts;
  for (size_t tensor = 0; const tenfold_tensor_spec& spec : cache.model().cached()) {
    tenfold_output output{};
    Model::check(tenfold_cache_read(cache.handle(), tensor++, &output));
    nb::capsule owner(output.data, [](void* data) noexcept { tenfold_release(data); });
    pasts[spec.name] = numpy_array(spec.dtype, {output.shape, spec.rank}, output.data, std::move(owner));
  }
  return pasts;
}

void write_cache(Model::Cache& cache, nb::handle pasts) {
  Arguments arguments(input_types(cache.model().cached()));
  arguments.add_all(pasts);
  Model::check(tenfold_cache_write(cache.handle(), arguments.inputs().data(), arguments.inputs().size()));
}

void bind_cache(nb::module_& module) {
  using Cache = Model::Cache;
  bind_runner<Cache>(module, "Cache", "The keys and values of a batch of sequences. Each call adds its tokens to them.")
      .def_prop_ro("length", &Cache::length, "The tokens that it holds.")
      .def_prop_rw(
          "capacity",
          [](const Cache& self) { return self.capacity() > 0 ? std::optional(self.capacity()) : std::nullopt; },
          [](Cache& self, std::optional<int64_t> capacity) { self.set_capacity(capacity.value_or(0)); },
          "capacity"_a.none(), "The most tokens that it takes, or None if it grows.")
      .def("truncate", &Cache::truncate, "length"_a, "Keeps the first `length` tokens.")
      .def("reset", &Cache::reset, "Empties it. The next call may have another batch size.")
      .def("copy", &Cache::copy, "A cache with the same contents, which goes its own way from here.")
      .def("read", read_cache, nb::sig("def read(self) -> dict[str, tenfold.types.Array]"),
           "Copies of the pasts, as the original model would take them.")
      .def("write", write_cache, "pasts"_a.none(), nb::sig("def write(self, pasts: tenfold.types.Feed) -> None"),
           "Replaces the contents by copies of `pasts`.");
}

void bind_model(nb::module_& module) {
  bind_runner<Model>(module, "Model", "A compiled model. Any number of threads may call it at once.")
      .def_prop_ro(
          "inputs", [](const Model& self) { return describe(self.inputs()); },
          nb::sig("def inputs(self) -> list[tenfold.types.TensorSpec]"), "The inputs that every call needs, in order.")
      .def_prop_ro(
          "optional_inputs", [](const Model& self) { return describe(self.inputs(), true); },
          nb::sig("def optional_inputs(self) -> list[tenfold.types.TensorSpec]"),
          "The inputs that have a default. They are given by name only.")
      .def_prop_ro(
          "outputs", [](const Model& self) { return describe(self.outputs()); },
          nb::sig("def outputs(self) -> list[tenfold.types.TensorSpec]"), "The outputs, in order.")
      .def_prop_ro(
          "target", [](const Model& self) { return self.description().target; }, "The CPU or GPU that the code is for.")
      .def_prop_ro(
          "threads", [](const Model& self) { return self.description().threads; }, "The most threads that a call uses.")
      .def_prop_ro(
          "cached", [](const Model& self) { return describe(self.cached()); },
          nb::sig("def cached(self) -> list[tenfold.types.TensorSpec]"), "The inputs that a cache took the place of.")
      .def(
          "new_cache",
          [](const Model& self, std::optional<int64_t> capacity) { return self.new_cache(capacity.value_or(0)); },
          "capacity"_a = nb::none(),
          "For a model compiled with `kv_cache`: an empty cache for `capacity` tokens, or one that grows.")
      .def(
          "save", [](const Model& self, const std::filesystem::path& path) { self.save(path); }, "path"_a,
          nb::sig("def save(self, path: tenfold.types.Path) -> None"), nb::call_guard<Unlocked>(),
          "Writes code and weights to one file, atomically.")
      .def("__getstate__", pickled)
      .def("__setstate__",
           [](Model* self, const std::pair<nb::bytes, int>& state) {
             new (self) Model(Model::load_copy(state.first.data(), state.first.size(), state.second));
           })
      .def("__repr__", [](nb::handle self) {
        const auto listed = [&](const char* specs) {
          return nb::str(", ").attr("join")(nb::builtins()["map"](nb::handle(&PyUnicode_Type), self.attr(specs)));
        };
        return nb::str("<tenfold.Model ({}) -> ({})>").format(listed("inputs"), listed("outputs"));
      });
}

}  // namespace

NB_MODULE(_runtime, module) {
  import_numpy();
  nb::register_exception_translator(translate);
  bind_cache(module);
  bind_model(module);
  bind_device_array(module);
  module.def(
      "load",
      [](const std::filesystem::path& path, std::optional<int> threads, int device, bool mmap) {
        Model model = mmap ? Model::load_mapped(path, threads.value_or(0)) : Model::load(path, threads.value_or(0));
        Model::check(tenfold_choose_device(model.handle(), device));
        Model::check(tenfold_open_device(model.handle()));
        return model;
      },
      "path"_a, nb::kw_only(), "threads"_a = nb::none(), "device"_a = 0, "mmap"_a = false,
      nb::sig("def load(path: tenfold.types.Path, *, threads: int | None = None, device: int = 0, "
              "mmap: bool = False) -> Model"),
      nb::call_guard<Unlocked>(),
      "Loads a saved model, with the runtime alone. With `mmap`, processes share the file, which must not be written.");
}

}  // namespace tenfold::python
