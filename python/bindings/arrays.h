// Between Python's arrays and the runtime's: NumPy arrays and DLPack tensors in, NumPy arrays out, with no copies.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <tenfold/runtime.h>

#include <array>
#include <functional>
#include <memory_resource>
#include <span>
#include <vector>

namespace tenfold::python {

namespace nb = nanobind;

using DLPackTensor = nb::ndarray<nb::ro>;

/// Each module calls this once, before the rest.
void import_numpy();

nb::object numpy_dtype(tenfold_dtype dtype);

/// A NumPy array of dense, row-major `data`, which `owner` keeps alive.
nb::object numpy_array(tenfold_dtype dtype, std::span<const int64_t> shape, void* data, nb::object owner);

/// The inputs of one call, which stay valid without the GIL. A few of them fit with no allocation.
class Arguments {
 public:
  /// Gives the type of the input with a name or, for null, at a position; or 0 if there is none.
  using TypeOf = std::function<tenfold_dtype(const char* name, size_t position)>;

  /// Python's numbers, and lists of them, take their input's type if it is of their kind or a wider one.
  explicit Arguments(TypeOf type_of) : type_of_(std::move(type_of)) {}

  /// Any mapping from names to arrays.
  void add_all(nb::handle feed);
  /// A null `name` is for the next input by position.
  void add(const char* name, nb::handle value);

  /// If set, tensors on a GPU are taken too. It imports one, and gives no valid tensor for any other value.
  std::function<DLPackTensor(nb::handle)> import_from_gpu;

  std::span<const tenfold_input> inputs() const { return inputs_; }
  /// For whatever else the call needs.
  std::pmr::memory_resource* arena() { return &arena_; }

 private:
  void add_numpy(const char* name, nb::object array);
  void add_numbers(const char* name, nb::handle value);
  /// Whether it was a tensor on a GPU.
  bool add_on_gpu(const char* name, nb::handle value);
  void add_dlpack(const char* name, DLPackTensor tensor);
  const int64_t* copy_of(const int64_t* values, size_t count, int64_t scale = 1);
  [[noreturn]] void refuse(const char* name, const nb::str& cause) const;

  TypeOf type_of_;
  std::array<std::byte, 2048> buffer_;
  std::pmr::monotonic_buffer_resource arena_{buffer_.data(), buffer_.size()};
  std::pmr::vector<tenfold_input> inputs_{&arena_};
  std::pmr::vector<nb::object> objects_{&arena_};
  std::pmr::vector<DLPackTensor> tensors_{&arena_};
};

}  // namespace tenfold::python
