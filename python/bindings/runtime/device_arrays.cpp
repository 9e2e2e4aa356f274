#include "bindings/runtime/device_arrays.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <tenfold/gpu.h>

#include <bit>

#include "bindings/gil.h"
#include "bindings/runtime/held_inputs.h"
#include "runtime/gpu/cuda_api.h"
#include "support/dtype.h"

namespace tenfold::python {
namespace {

using namespace nb::literals;

constexpr int cuda = nb::device::cuda::value;
/// DLPack's numbers for CUDA's legacy default stream, and for a consumer that needs no order.
constexpr intptr_t legacy_stream = 1, no_stream = -1;

/// Frees an output. One that went to another stream waits for the device, which must not stop Python's other threads.
struct Release {
  bool is_shared = false;

  void operator()(void* data) const {
    std::optional<Unlocked> unlocked;
    if (is_shared) unlocked.emplace();
    tenfold_release_on_device(data);
  }
};

struct DeviceArray {
  std::unique_ptr<void, Release> data;
  tenfold_dtype dtype;
  std::vector<size_t> shape;
  int device;
  void* stream;
};

/// DLPackExchangeAPI: the table by which a library of tensors offers DLPack to C, from version 1.2 on.
struct ExchangeApi {
  uint32_t major, minor;
  const ExchangeApi* older;
  void* managed_tensor_allocator;
  int (*managed_tensor_from_py_object_no_sync)(void* object, void** tensor);
  void *managed_tensor_to_py_object_no_sync, *dltensor_from_py_object_no_sync;
  int (*current_work_stream)(int32_t device_type, int32_t device, void** stream);
};

/// Null if the value's library has none.
const ExchangeApi* exchange_api_of(nb::handle value) {
  const nb::object table = nb::getattr(value.type(), "__dlpack_c_exchange_api__", nb::none());
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(table.ptr(), name) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(table.ptr(), name));
  while (api != nullptr && api->major != 1) api = api->older;
  return api;
}

DLPackTensor from_capsule(nb::handle capsule) {
  DLPackTensor tensor;
  if (nb::try_cast(capsule, tensor, false) && tensor.is_valid()) return tensor;
  PyErr_SetString(PyExc_BufferError, "it gave no capsule");
  throw nb::python_error();
}

intptr_t dlpack_stream(void* stream) { return stream != nullptr ? std::bit_cast<intptr_t>(stream) : legacy_stream; }

nb::dlpack::dtype dlpack_type(tenfold_dtype dtype) {
  using enum nb::dlpack::dtype_code;
  const DTypeInfo& type = dtype_table[dtype];
  if (type.kind == 's') throw nb::buffer_error((std::string(type.name) + " cannot be exported through DLPack").c_str());
  const auto code = dtype == TENFOLD_BFLOAT16 ? Bfloat
                    : type.kind == 'f'        ? Float
                    : type.kind == 'i'        ? Int
                    : type.kind == 'u'        ? UInt
                                              : Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * type.bytes), 1};
}

nb::object to_dlpack(nb::pointer_and_handle<DeviceArray> self, std::optional<intptr_t> stream,
                     nb::handle /*max_version*/, std::optional<std::pair<int, int>> device, std::optional<bool> copy) {
  DeviceArray& array = *self.p;
  if (copy.value_or(false) || (device && *device != std::pair(cuda, array.device)))
    throw nb::buffer_error("a DeviceArray is exported only in place; copy the tensor that it becomes");
  if (const intptr_t other = stream.value_or(legacy_stream); other != no_stream) {
    Model::check(tenfold_share_with_stream(array.data.get(), std::bit_cast<void*>(other)));
    if (other != dlpack_stream(array.stream)) array.data.get_deleter().is_shared = true;
  }
  return nb::cast(nb::ndarray<>(array.data.get(), array.shape.size(), array.shape.data(), self.h, nullptr,
                                dlpack_type(array.dtype), cuda, array.device));
}

}  // namespace

DeviceCall::DeviceCall(const Model& model, Arguments& arguments)
    : model_(model), arguments_(arguments), borrowed_(arguments.arena()) {
  if (std::string_view(model.description().target).starts_with("cuda"))
    arguments.import_from_gpu = [this](nb::handle value) { return import_tensor(value); };
}

DLPackTensor DeviceCall::import_tensor(nb::handle value) {
  const ExchangeApi* api = exchange_api_of(value);
  if (api == nullptr) return import_through_python(value);
  void* managed = nullptr;
  if (api->managed_tensor_from_py_object_no_sync(value.ptr(), &managed) != 0) {
    PyErr_Clear();  // PyTorch's `__dlpack__` gives the reason more plainly, and as a BufferError.
    return import_through_python(value);
  }
  DLPackTensor tensor = from_capsule(nb::capsule(managed, "dltensor_versioned"));
  if (tensor.device_type() != cuda) return {};

  void* stream = nullptr;
  if (api->current_work_stream(cuda, tensor.device_id(), &stream) != 0) throw nb::python_error();
  void* own = choose_stream(tensor.device_id(), stream);
  // A tensor on another GPU is refused later.
  if (own != stream && tensor.device_id() == device_) runtime::cuda::Context::of(device_).order(stream, own);
  return borrowed_.emplace_back(std::move(tensor));
}

DLPackTensor DeviceCall::import_through_python(nb::handle value) {
  if (!nb::hasattr(value, "__dlpack_device__")) return {};
  const auto [kind, device] = nb::cast<std::pair<int, int>>(value.attr("__dlpack_device__")());
  if (kind != cuda) return {};
  const bool is_output = nb::isinstance<DeviceArray>(value);
  void* own = choose_stream(device, is_output ? nb::cast<const DeviceArray&>(value).stream : nullptr);
  DLPackTensor tensor = from_capsule(value.attr("__dlpack__")("stream"_a = dlpack_stream(own)));
  // The runtime reuses an output only after the work that reads it.
  if (!is_output) borrowed_.push_back(tensor);
  return tensor;
}

void* DeviceCall::choose_stream(int device, void* stream) {
  if (!stream_) {
    device_ = device;
    stream_ = stream;
  }
  return *stream_;
}

std::pmr::vector<nb::object> DeviceCall::execute(nb::handle stop) const {
  const auto specs = model_.outputs();
  const auto inputs = arguments_.inputs();
  std::pmr::vector<tenfold_output> outputs(specs.size(), arguments_.arena());
  std::vector<DeviceArray> results;
  void* stream = stream_.value_or(nullptr);
  {
    const Unlocked unlocked(stop);
    Model::check(tenfold_run_on_stream(model_.handle(), inputs.data(), inputs.size(), outputs.data(), stream));
    for (size_t i = 0; i < specs.size(); ++i) {
      const tenfold_output& output = outputs[i];
      results.push_back(
          {{output.data, Release()}, specs[i].dtype, {output.shape, output.shape + specs[i].rank}, device_, stream});
    }
  }
  hold_inputs(borrowed_, device_, stream);
  std::pmr::vector<nb::object> arrays(arguments_.arena());
  for (DeviceArray& result : results) arrays.push_back(nb::cast(std::move(result)));
  return arrays;
}

void bind_device_array(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray",
                          "An output in a GPU's memory, for `torch.from_dlpack` and the like, or for another call.")
      .def_prop_ro(
          "shape", [](const DeviceArray& self) { return nb::tuple(nb::cast(self.shape)); },
          nb::sig("def shape(self) -> tuple[int, ...]"))
      .def_prop_ro(
          "dtype", [](const DeviceArray& self) { return numpy_dtype(self.dtype); },
          nb::sig("def dtype(self) -> typing.Any"), "As NumPy's.")
      .def("__dlpack_device__", [](const DeviceArray& self) { return std::pair(cuda, self.device); })
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__", [](const DeviceArray& self) {
        return nb::str("<tenfold.DeviceArray {}{} on GPU {}>").format(numpy_dtype(self.dtype), self.shape, self.device);
      });
}

}  // namespace tenfold::python
