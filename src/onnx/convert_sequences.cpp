// Sequences and optionals, which are lists at compile time.
#include "onnx/scope.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/positions.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

/// Each element has code of its own.
constexpr int64_t longest_sequence = 4096;

const Tensors& sequence_at(const Values& inputs, size_t position) {
  const Tensors* sequence = position < inputs.size() ? std::get_if<Tensors>(&inputs[position]) : nullptr;
  if (sequence == nullptr) fail("input {} must be a sequence", position);
  return *sequence;
}

/// The place that an input names in a sequence of `length`, or by default the last. It must be less than `end`.
size_t place_in(Use& n, size_t position, int64_t length, int64_t end) {
  const Ints given = n.has_input(position) ? n.integers(position) : Ints{end - 1};
  ops::require_length(given.size(), 1, "the position");
  const int64_t place = given[0] < 0 ? given[0] + length : given[0];
  if (place < 0 || place >= end) fail("position {} is out of range for a sequence of {}", given[0], length);
  return place;
}

Values empty(Use& n, const Values&, Scope&) {
  n.has_no_effect("dtype");
  return {Tensors()};
}

Values construct(Use& n, const Values&, Scope&) {
  ops::require_type(n.all(), ops::anything);
  return {n.all()};
}

Values length(Use&, const Values& inputs, Scope&) {
  return {ops::asarray(std::ssize(sequence_at(inputs, 0)), DType::Int64)};
}

Values at(Use& n, const Values& inputs, Scope&) {
  const Tensors& sequence = sequence_at(inputs, 0);
  const std::optional<Exprs> known = n.known_values(1);
  const bool is_fixed = known && known->size() == 1 && known->front().as_int();
  const auto like_first = [&](const Tensor& t) { return t.shape() == sequence[0].shape(); };
  if (!is_fixed && !sequence.empty() && std::ranges::all_of(sequence, like_first))
    return {ops::take(ops::stack(sequence), ops::reshape(n[1], {}), 0)};
  return {sequence[place_in(n, 1, std::ssize(sequence), std::ssize(sequence))]};
}

Values insert(Use& n, const Values& inputs, Scope&) {
  const Tensors& sequence = sequence_at(inputs, 0);
  ops::require_type(joined(sequence, {n[1]}), ops::anything);
  return {ops::spliced(sequence, place_in(n, 2, std::ssize(sequence), std::ssize(sequence) + 1), 0, {n[1]})};
}

Values erase(Use& n, const Values& inputs, Scope&) {
  const Tensors& sequence = sequence_at(inputs, 0);
  return {ops::spliced(sequence, place_in(n, 1, std::ssize(sequence), std::ssize(sequence)), 1, {})};
}

Values concatenate(Use& n, const Values& inputs, Scope&) {
  return {(n.flag("new_axis") ? ops::stack : ops::concatenate)(sequence_at(inputs, 0), n.get<int64_t>("axis"))};
}

Values split(Use& n, const Values&, Scope&) {
  const int64_t axis = n.integer("axis", 0);
  const bool squeezes = !n.flag("keepdims", true) && !n.has_input(1);
  if (n.has_input(1) && n[1].rank() > 0) return {ops::split(n[0], n.sizes(1), axis)};

  const int64_t each = n.has_input(1) ? n.integers(1)[0] : 1, whole = n[0].dim(axis).as_int().value_or(-1);
  if (each < 1) fail("cannot split into parts of {}", each);
  if (whole < 0 || whole / each > longest_sequence) {
    fail<Unsupported>("a sequence must have a fixed length of at most {}, but this splits an axis of {}",
                      longest_sequence, to_string(n[0].dim(axis)));
  }
  Tensors parts;
  for (int64_t start = 0; start < whole; start += std::min(each, whole))
    parts.push_back(squeezes ? ops::pick(n[0], start, axis)
                             : ops::slice(n[0], {start}, {start + std::min(each, whole)}, {axis}));
  return {parts};
}

Values map(Use& n, const Values& inputs, Scope& scope) {
  const GraphProto& body = n.graph("body");
  const size_t count = sequence_at(inputs, 0).size();
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!n.optional(i).defined()) ops::require_length(sequence_at(inputs, i).size(), count, "each sequence");
  }
  std::vector<Tensors> results(body.outputs.size());
  for (size_t e = 0; e < count; ++e) {
    const auto element = [&](const Value& input) {
      return std::holds_alternative<Tensors>(input) ? std::get<Tensors>(input)[e] : input;
    };
    const Tensors outputs =
        tensors_in(scope.run_body(body, mapped(inputs, element), {static_cast<int64_t>(e)}), "each output of the body");
    for (size_t o = 0; o < outputs.size(); ++o) results[o].push_back(outputs[o]);
  }
  return {results.begin(), results.end()};
}

/// Input 0, of any kind. One that is left out is an empty optional.
Value content(Use& n, const Values& inputs) {
  return n.optional(0).defined() || (!inputs.empty() && !std::holds_alternative<Tensor>(inputs[0])) ? inputs[0]
                                                                                                    : Value();
}

Values identity(Use& n, const Values& inputs, Scope&) {
  return {inputs.empty() || std::holds_alternative<Tensor>(inputs[0]) ? n[0] : inputs[0]};
}

Values optional(Use& n, const Values& inputs, Scope&) {
  n.has_no_effect("type");
  return {content(n, inputs)};
}

Values has_element(Use& n, const Values& inputs, Scope&) {
  return {ops::asarray(boolean(content(n, inputs) != Value()), DType::Bool)};
}

Values get_element(Use& n, const Values& inputs, Scope&) {
  if (content(n, inputs) == Value()) fail("the optional is empty");
  return {inputs[0]};
}

}  // namespace

std::vector<StructuredConversion> sequence_conversions() {
  return {
      {"ConcatFromSequence", 11, concatenate},
      {"Identity", 7, identity},
      {"Optional", 15, optional},
      {"OptionalGetElement", 15, get_element},
      {"OptionalHasElement", 15, has_element},
      {"SequenceAt", 11, at},
      {"SequenceConstruct", 11, construct},
      {"SequenceEmpty", 11, empty},
      {"SequenceErase", 11, erase},
      {"SequenceInsert", 11, insert},
      {"SequenceLength", 11, length},
      {"SequenceMap", 17, map},
      {"SplitToSequence", 11, split},
  };
}

}  // namespace tenfold::onnx
