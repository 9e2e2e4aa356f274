// RNN, GRU and LSTM: each direction is one library node.
#include <cctype>
#include <cmath>

#include "onnx/converters.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "support/lists.h"

namespace tenfold::onnx {
namespace {

using Names = std::vector<std::string>;
using Reals = std::vector<double>;

/// The arguments of one direction.
struct Direction {
  Tensors inputs;  ///< At the node's positions.
  bool reverse = false;
  std::string activations;
  Reals alphas, betas;
  double clip = INFINITY;
};

/// A value for each function, or NaN. The attribute lists values only for those that have the parameter.
Reals parameters(Use& n, Text attribute, const Names& functions, const Names& that_have_it) {
  const Reals given = n.has(attribute) ? n.get<Reals>(attribute) : Reals();
  size_t taken = 0;
  return mapped(functions, [&](const std::string& name) -> double {
    return contains(that_have_it, name) && taken < given.size() ? given[taken++] : NAN;
  });
}

Tensors recurrent(Use& n, const Names& defaults, size_t input_count,
                  const std::function<Tensors(const Direction&)>& layer) {
  constexpr size_t lengths = 4, first_state = 5, peepholes = 7;
  const std::string direction = n.text("direction", "forward");
  ops::require_option(direction, {"forward", "reverse", "bidirectional"}, "direction");
  const int directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_first = n.opset() >= 14 && n.flag("layout");
  ops::require_rank(n[2], 3, "the recurrent weights");
  if (n.has("hidden_size")) {
    const Expr hidden = n.get<int64_t>("hidden_size");
    require(eq(n[2].dim(2), hidden), "hidden_size is {}, but the weights have {} units", {hidden, n[2].dim(2)});
  }

  Names functions = n.has("activations") ? n.get<Names>("activations")
                    : directions == 2    ? joined(defaults, defaults)
                                         : defaults;
  // RNN's default has two entries, and exporters write it out whatever the direction.
  if (defaults.size() == 1 && functions.size() == 2) functions.resize(directions);
  ops::require_length(functions.size(), directions * defaults.size(), "activations");
  for (std::string& name : functions) {
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  const Names with_beta = {"affine", "hardsigmoid", "scaledtanh"};
  const Reals alphas =
      parameters(n, "activation_alpha", functions, joined(with_beta, {"elu", "leakyrelu", "thresholdedrelu"}));
  const Reals betas = parameters(n, "activation_beta", functions, with_beta);

  std::vector<Tensors> results;
  for (int d = 0; d < directions; ++d) {
    const auto own = [&]<class List>(const List& all) {
      return List(all.begin() + d * defaults.size(), all.begin() + (d + 1) * defaults.size());
    };
    Direction one{
        {},         d == 1 || direction == "reverse", fmt::format("{}", fmt::join(own(functions), ",")), own(alphas),
        own(betas), n.real("clip", INFINITY)};
    for (size_t i = 0; i < input_count; ++i) {
      Tensor& input = one.inputs.emplace_back(i < 3 ? n[i] : n.optional(i));
      if (!input.defined() || i == lengths) continue;
      if (batch_first && (i == 0 || (i >= first_state && i < peepholes))) input = ops::swapaxes(input, 0, 1);
      if (i == 0) continue;
      require(eq(input.dim(0), directions), "input {} has {} directions, not {}",
              {static_cast<int64_t>(i), input.dim(0), directions});
      input = ops::pick(input, d);
    }
    results.push_back(layer(one));
  }

  Tensors outputs;
  for (size_t o = 0; o < results[0].size(); ++o) {
    const Tensor all = ops::stack(mapped(results, [&](const Tensors& one) { return one[o]; }), o == 0 ? 1 : 0);
    outputs.push_back(!batch_first ? all : ops::transpose(all, o == 0 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2}));
  }
  return outputs;
}

Tensors rnn(Use& n) {
  return recurrent(n, {"tanh"}, 6, [](const Direction& d) {
    const Tensors& in = d.inputs;
    return ops::rnn(in[0], in[1], in[2], in[3], in[4], in[5], d.reverse, d.activations, d.alphas, d.betas, d.clip);
  });
}

Tensors gru(Use& n) {
  return recurrent(n, {"sigmoid", "tanh"}, 6, [&](const Direction& d) {
    const Tensors& in = d.inputs;
    return ops::gru(in[0], in[1], in[2], in[3], in[4], in[5], d.reverse, d.activations, d.alphas, d.betas, d.clip,
                    n.integer("linear_before_reset", 0) != 0);
  });
}

Tensors lstm(Use& n) {
  return recurrent(n, {"sigmoid", "tanh", "tanh"}, 8, [&](const Direction& d) {
    const Tensors& in = d.inputs;
    return ops::lstm(in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], d.reverse, d.activations, d.alphas,
                     d.betas, d.clip, n.flag("input_forget"));
  });
}

}  // namespace

Conversions recurrent_conversions() { return {{"GRU", 7, gru}, {"LSTM", 7, lstm}, {"RNN", 7, rnn}}; }

}  // namespace tenfold::onnx
