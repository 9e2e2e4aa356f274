#include "bindings/arrays.h"

// NumPy's own C API is several times as quick as DLPack, and knows bfloat16 and strides of any number of bytes.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <tenfold/error.h>

#include <algorithm>
#include <string>

#include "support/dtype.h"

namespace tenfold::python {
namespace {

tenfold_dtype number_of(char kind, int64_t bytes) {
  const auto fits = [&](const DTypeInfo& type) { return type.kind == kind && type.bytes == bytes; };
  const auto found = std::ranges::find_if(dtype_table, fits);
  return found == dtype_table.end() ? 0 : static_cast<tenfold_dtype>(found - dtype_table.begin());
}

/// 0 for a type that Tenfold lacks.
tenfold_dtype number_of(PyArray_Descr* type) {
  if (type->type_num < NPY_USERDEF) return number_of(type->kind, PyDataType_ELSIZE(type));
  const std::string_view name = type->typeobj->tp_name;
  const std::optional<DType> known = dtype_from_name(name.substr(name.rfind('.') + 1));
  return static_cast<tenfold_dtype>(known ? static_cast<int>(*known) : 0);
}

tenfold_dtype number_of(nb::dlpack::dtype type) {
  using enum nb::dlpack::dtype_code;
  if (type.lanes != 1 || type.bits % 8 != 0) return 0;
  switch (static_cast<nb::dlpack::dtype_code>(type.code)) {
    case Bool: return number_of('b', type.bits / 8);
    case Int: return number_of('i', type.bits / 8);
    case UInt: return number_of('u', type.bits / 8);
    case Float: return number_of('f', type.bits / 8);
    case Bfloat: return TENFOLD_BFLOAT16;
    default: return 0;
  }
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::object numpy_dtype(tenfold_dtype dtype) {
  static std::array<nb::handle, dtype_table.size()> known;
  if (!known[dtype].is_valid()) {
    if (dtype >= TENFOLD_BFLOAT16) nb::module_::import_("ml_dtypes");  // Teaches NumPy the name.
    known[dtype] = nb::module_::import_("numpy").attr("dtype")(dtype_table[dtype].name.data()).release();
  }
  return nb::borrow(known[dtype]);
}

nb::object numpy_array(tenfold_dtype dtype, std::span<const int64_t> shape, void* data, nb::object owner) {
  auto* type = reinterpret_cast<PyArray_Descr*>(numpy_dtype(dtype).release().ptr());
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, type, static_cast<int>(shape.size()), shape.data(),
                                                  nullptr, data, NPY_ARRAY_CARRAY, nullptr));
  PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr());
  return array;
}

void Arguments::add_all(nb::handle feed) {
  const bool is_dict = PyDict_Check(feed.ptr());
  if (!is_dict && !nb::hasattr(feed, "keys")) {
    throw InvalidInput(std::string("expected a dict from input names to arrays, not ") + nb::inst_name(feed).c_str());
  }
  const auto entries = nb::borrow<nb::dict>(is_dict ? nb::borrow(feed) : nb::handle(&PyDict_Type)(feed));
  for (const auto [name, value] : entries) {
    if (!PyUnicode_Check(name.ptr()))
      throw InvalidInput(nb::str("an input's name must be a str, not {!r}").format(name).c_str());
    objects_.push_back(nb::borrow(name));
    const char* text = PyUnicode_AsUTF8(name.ptr());
    if (text == nullptr) throw nb::python_error();
    add(text, value);
  }
}

void Arguments::add(const char* name, nb::handle value) {
  if (PyArray_Check(value.ptr())) return add_numpy(name, nb::borrow(value));
  if (PyArray_IsScalar(value.ptr(), Generic)) return add_numpy(name, checked(PyArray_FROM_O(value.ptr())));
  if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()) || PyLong_Check(value.ptr()) ||
      PyFloat_Check(value.ptr()))
    return add_numbers(name, value);
  // PyTorch may put off a negation, which DLPack would lose.
  if (nb::hasattr(value, "resolve_neg") && value.attr("is_neg")().is(Py_True))
    return add(name, value.attr("resolve_neg")());
  if (import_from_gpu && add_on_gpu(name, value)) return;
  if (DLPackTensor tensor; nb::try_cast(value, tensor, false) && tensor.is_valid()) {
    if (tensor.device_type() != nb::device::cpu::value && tensor.device_type() != nb::device::cuda_host::value)
      refuse(name, nb::str("is not in the CPU's memory"));
    return add_dlpack(name, std::move(tensor));
  }
  refuse(name,
         nb::str("must be a NumPy array, a DLPack tensor or a list of numbers, not {}").format(nb::inst_name(value)));
}

void Arguments::add_numpy(const char* name, nb::object array) {
  auto* raw = reinterpret_cast<PyArrayObject*>(array.ptr());
  const tenfold_dtype dtype = number_of(PyArray_DESCR(raw));
  if (dtype == 0) refuse(name, nb::str("has the unsupported type {}").format(array.attr("dtype")));
  if (PyArray_ISBYTESWAPPED(raw)) return add_numpy(name, array.attr("astype")(numpy_dtype(dtype)));

  const size_t rank = PyArray_NDIM(raw);
  const int64_t* strides = PyArray_IS_C_CONTIGUOUS(raw) ? nullptr : copy_of(PyArray_STRIDES(raw), rank);
  inputs_.push_back({name, PyArray_DATA(raw), dtype, rank, copy_of(PyArray_DIMS(raw), rank), strides});
  objects_.push_back(std::move(array));
}

void Arguments::add_numbers(const char* name, nb::handle value) {
  const auto width = [](tenfold_dtype type) { return type == TENFOLD_BOOL ? 0 : is_integer(DType(type)) ? 1 : 2; };
  const tenfold_dtype wanted = type_of_(name, inputs_.size());
  nb::object array;
  try {
    array = checked(PyArray_FROM_O(value.ptr()));
    auto* raw = reinterpret_cast<PyArrayObject*>(array.ptr());
    const tenfold_dtype found = number_of(PyArray_DESCR(raw));
    if (wanted != 0 && found != 0 && (PyArray_SIZE(raw) == 0 || width(found) <= width(wanted))) {
      array = nb::module_::import_("numpy").attr("array")(value, numpy_dtype(wanted));
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) throw;
    refuse(name, nb::str("cannot be made an array: {}").format(error.value()));
  }
  add_numpy(name, std::move(array));
}

bool Arguments::add_on_gpu(const char* name, nb::handle value) {
  DLPackTensor tensor;
  try {
    tensor = import_from_gpu(value);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError)) throw;
    refuse(name, nb::str("cannot be read through DLPack: {}").format(error.value()));
  }
  if (!tensor.is_valid()) return false;
  add_dlpack(name, std::move(tensor));
  return true;
}

void Arguments::add_dlpack(const char* name, DLPackTensor tensor) {
  const tenfold_dtype dtype = number_of(tensor.dtype());
  if (dtype == 0) refuse(name, nb::str("has an unsupported type"));
  inputs_.push_back({name, tensor.data(), dtype, tensor.ndim(), copy_of(tensor.shape_ptr(), tensor.ndim()),
                     copy_of(tensor.stride_ptr(), tensor.ndim(), dtype_table[dtype].bytes)});
  tensors_.push_back(std::move(tensor));
}

/// Another thread may reshape an array in place while the call runs.
const int64_t* Arguments::copy_of(const int64_t* values, size_t count, int64_t scale) {
  int64_t* copy = std::pmr::polymorphic_allocator<int64_t>(&arena_).allocate(count);
  std::transform(values, values + count, copy, [&](int64_t value) { return value * scale; });
  return copy;
}

void Arguments::refuse(const char* name, const nb::str& cause) const {
  const nb::object which = name != nullptr ? nb::cast(name) : nb::cast(inputs_.size());
  throw InvalidInput(nb::str("input {!r} {}").format(which, cause).c_str());
}

}  // namespace tenfold::python
