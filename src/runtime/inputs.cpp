#include "runtime/inputs.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "runtime/message.h"

namespace tenfold::runtime {
namespace {

std::string what_it_takes(const std::vector<TensorSpec>& specs) {
  const auto name = [](const TensorSpec& spec) {
    return quote(spec.name) + (spec.default_offset < 0 ? "" : " (optional)");
  };
  return "the model takes " + (specs.empty() ? "no inputs" : list_of(specs, name));
}

void check_type(const tenfold_input& input, const TensorSpec& spec) {
  if (input.dtype == static_cast<tenfold_dtype>(spec.dtype)) return;
  const std::optional<DType> dtype = dtype_from_number(input.dtype);
  refuse<InvalidInput>("input ", quote(spec.name), " has ", dtype ? "type " : "an unsupported type",
                       dtype ? name_of(*dtype) : "", ", but the model takes ", name_of(spec.dtype));
}

void check_shape(const tenfold_input& input, const TensorSpec& spec) {
  const auto mismatch = [&](const auto&... cause) {
    refuse<InvalidInput>("input ", quote(spec.name), " has shape [", list_of(std::span(input.shape, input.rank)),
                         "], but the model takes ", describe(spec.shape), ": ", cause...);
  };
  if (input.rank != spec.shape.size()) mismatch("the rank is ", input.rank, ", not ", spec.shape.size());
  for (size_t axis = 0; axis < input.rank; ++axis) {
    const int64_t size = input.shape[axis], expected = spec.shape[axis].size;
    if (size < 0) mismatch("axis ", axis, " has a negative size");
    if (expected >= 0 && size != expected) mismatch("axis ", axis, " has size ", size, ", not ", expected);
  }
}

/// The trailing axes that lie in one piece: the first of them, and their bytes.
struct Run {
  size_t axis;
  int64_t bytes;
};

Run dense_run(const tenfold_input& input, DType dtype) {
  Run run{input.rank, size_of(dtype)};
  for (; run.axis > 0; --run.axis) {
    const int64_t size = input.shape[run.axis - 1];
    if (input.strides != nullptr && size != 1 && input.strides[run.axis - 1] != run.bytes) break;
    run.bytes *= size;
  }
  return run;
}

/// Returns the end of what it wrote. A `Bytes` other than 0 is the size of a run, which then is a single move.
template <int Bytes>
std::byte* copy_runs(const tenfold_input& input, Run run, size_t axis, const std::byte* from, std::byte* to) {
  const int64_t size = input.shape[axis], stride = input.strides[axis];
  if (axis + 1 < run.axis) {
    for (int64_t i = 0; i < size; ++i) to = copy_runs<Bytes>(input, run, axis + 1, from + i * stride, to);
    return to;
  }
  const int64_t bytes = Bytes != 0 ? Bytes : run.bytes;
  for (int64_t i = 0; i < size; ++i) std::memcpy(to + i * bytes, from + i * stride, bytes);
  return to + size * bytes;
}

}  // namespace

std::string describe(std::span<const DimensionSpec> shape) {
  const auto text = [](const DimensionSpec& d) {
    return d.size >= 0 ? as_text(d.size) : d.name.empty() ? "?" : d.name;
  };
  return "[" + list_of(shape, text) + "]";
}

bool is_dense(const tenfold_input& input, DType dtype) { return dense_run(input, dtype).axis == 0; }

void prepare_output(const TensorSpec& spec, const int64_t* shape, tenfold_output& output) {
  std::copy_n(shape, spec.shape.size(), output.shape);
  output.bytes = dense_bytes(spec.dtype, {shape, spec.shape.size()});
  if (output.buffer == nullptr) return;
  if (output.bytes > output.capacity) {
    refuse<InvalidInput>("output ", quote(spec.name), " needs ", output.bytes, " bytes, but its buffer has ",
                         output.capacity);
  }
  if (reinterpret_cast<uintptr_t>(output.buffer) % size_of(spec.dtype) != 0) {
    refuse<InvalidInput>("the buffer of output ", quote(spec.name), " is not aligned for ", name_of(spec.dtype));
  }
}

void copy_dense(const tenfold_input& input, DType dtype, std::byte* destination) {
  if (dense_bytes(dtype, {input.shape, input.rank}) == 0) return;
  const Run run = dense_run(input, dtype);
  if (run.axis == 0) {
    std::memcpy(destination, input.data, run.bytes);
  } else {
    const auto copy = run.bytes == 4 ? copy_runs<4> : run.bytes == 8 ? copy_runs<8> : copy_runs<0>;
    copy(input, run, 0, static_cast<const std::byte*>(input.data), destination);
  }
}

InputBinder::InputBinder(const std::vector<TensorSpec>& specs, const std::byte* weights)
    : specs_(specs), weights_(weights), matched_(specs.size()), copies_(specs.size()), bound_(specs.size()) {
  std::map<std::string_view, Axis> first_use;
  for (size_t input = 0; input < specs.size(); ++input) {
    if (specs[input].default_offset < 0) required_.push_back(input);
    for (size_t axis = 0; axis < specs[input].shape.size(); ++axis) {
      const std::string& name = specs[input].shape[axis].name;
      if (name.empty()) continue;
      const auto [use, is_first] = first_use.try_emplace(name, Axis{input, axis});
      if (!is_first) agreements_.push_back({use->second, {input, axis}});
    }
  }
}

const abi::Input* InputBinder::bind(std::span<const tenfold_input> given) {
  match(given);
  for (size_t i = 0; i < specs_.size(); ++i) {
    const TensorSpec& spec = specs_[i];
    if (matched_[i] != nullptr) {
      check_type(*matched_[i], spec);
      check_shape(*matched_[i], spec);
      bound_[i] = dense(*matched_[i], i);
    } else if (spec.default_offset >= 0) {
      bound_[i] = {weights_ + spec.default_offset, spec.default_shape.data()};
    } else {
      refuse<InvalidInput>("input ", quote(spec.name), " is missing; ", what_it_takes(specs_));
    }
  }
  for (const Agreement& agreement : agreements_) check(agreement);
  return bound_.data();
}

void InputBinder::match(std::span<const tenfold_input> given) {
  std::ranges::fill(matched_, nullptr);
  size_t positional = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].name == nullptr && positional == required_.size()) {
      refuse<InvalidInput>("too many inputs by position: got ", given.size(), ", but ", what_it_takes(specs_));
    }
    const size_t position = given[i].name == nullptr ? required_[positional++] : find(given[i].name, i);
    if (matched_[position] != nullptr) refuse<InvalidInput>("input ", quote(specs_[position].name), " is given twice");
    matched_[position] = &given[i];
  }
}

size_t InputBinder::find(std::string_view name, size_t guess) const {
  if (guess < specs_.size() && specs_[guess].name == name) return guess;
  const auto found = std::ranges::find(specs_, name, &TensorSpec::name);
  if (found == specs_.end()) refuse<InvalidInput>("unknown input ", quote(name), "; ", what_it_takes(specs_));
  return found - specs_.begin();
}

abi::Input InputBinder::dense(const tenfold_input& input, size_t position) {
  const DType dtype = specs_[position].dtype;
  const size_t bytes = dense_bytes(dtype, {input.shape, input.rank});
  if (bytes > 0) {
    if (input.data == nullptr) refuse<InvalidInput>("input ", quote(specs_[position].name), " has no data");
    const bool aligned = (reinterpret_cast<uintptr_t>(input.data) & (size_of(dtype) - 1)) == 0;
    if (aligned && is_dense(input, dtype)) return {input.data, input.shape};
  }
  std::byte* copy = copies_[position].reserve(bytes);
  copy_dense(input, dtype, copy);
  return {copy, input.shape};
}

void InputBinder::check(const Agreement& agreement) const {
  const auto size = [&](Axis at) { return bound_[at.input].shape[at.axis]; };
  const auto [first, later] = agreement;
  if (size(first) == size(later)) return;
  const auto where = [&](Axis at) {
    return concatenate(size(at), " in input ", quote(specs_[at.input].name), " (axis ", at.axis, ")");
  };
  refuse<InvalidInput>("dimension ", quote(specs_[first.input].shape[first.axis].name), " is ", where(first), " but ",
                       where(later));
}

}  // namespace tenfold::runtime
