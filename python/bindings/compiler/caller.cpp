#include "bindings/compiler/caller.h"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "onnx/weights.h"
#include "runtime/inputs.h"

namespace tenfold::python {
namespace {

/// Names come from files, and need not be UTF-8.
nb::object as_text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

class PythonCaller : public Caller {
 public:
  explicit PythonCaller(nb::handle call) : call_(call) {}

  void declare(std::string_view role, const onnx::ValueProto& value) override {
    std::optional<DType> dtype;
    try {
      dtype = onnx::element_type(value.type);
    } catch (const Error&) {
      dtype.reset();  // The importer refuses it where that matters.
    }
    const Locked locked;
    nb::list shape;
    for (const auto& [size, name] : value.shape.value_or(std::vector<onnx::DimensionProto>()))
      shape.append(size >= 0 ? nb::cast(size) : name.empty() ? nb::none() : as_text(name));
    guarded(call_.attr("declare"))(as_text(role), as_text(value.name),
                                   dtype ? nb::borrow(numpy_dtype(static_cast<tenfold_dtype>(*dtype))) : nb::none(),
                                   shape);
  }

  HostArray value(const Tensor& input) override {
    const Locked locked;
    return feed_from({input}, guarded(call_.attr("ask"))("value", as_text(input.name()))).begin()->second;
  }
  int64_t rank(const std::string& input) override { return ask<int64_t>("rank", input); }
  int64_t length(const std::string& input) override { return ask<int64_t>("length", input); }
  bool is_present(const std::string& input) override { return ask<bool>("presence", input); }

  void output_length(const std::string& output, int64_t length) override {
    const Locked locked;
    guarded(call_.attr("tell"))(as_text(output), length);
  }

 private:
  template <class Answer>
  Answer ask(const char* question, const std::string& input) {
    const Locked locked;
    return nb::cast<Answer>(guarded(call_.attr("ask"))(question, as_text(input)));
  }

  nb::handle call_;
};

HostArray dense_copy(const tenfold_input& input) {
  const HostArray array = HostArray::zeros(static_cast<DType>(input.dtype), {input.shape, input.shape + input.rank});
  runtime::copy_dense(input, array.dtype, const_cast<std::byte*>(array.data.get()));
  return array;
}

}  // namespace

std::unique_ptr<Caller> caller_from(nb::handle call) {
  return call.is_none() ? nullptr : std::make_unique<PythonCaller>(call);
}

Feed feed_from(const Tensors& inputs, nb::handle given) {
  Arguments arguments([&](const char* name, size_t /*position*/) {
    const auto input = std::ranges::find(inputs, name, &Tensor::name);
    return input == inputs.end() ? 0 : static_cast<tenfold_dtype>(input->dtype());
  });
  arguments.add_all(given);
  Feed feed;
  for (const tenfold_input& input : arguments.inputs()) feed.emplace(input.name, dense_copy(input));
  return feed;
}

}  // namespace tenfold::python
