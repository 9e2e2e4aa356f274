#include "ops/recurrent.h"

#include <ranges>

#include "ops/builtin.h"
#include "ops/checks.h"
#include "ops/ops.h"
#include "ops/recurrence.h"
#include "support/lists.h"

namespace tenfold::ops {
namespace {

using Reals = std::vector<double>;
using Function = std::function<Tensor(const Tensor&)>;

/// The units in a block. With their gates they make a few vectors on any target, which is a register tile for one
/// sequence, and a layer of the usual size has enough blocks to share among threads.
constexpr int64_t block = 32;

Function activation(const std::string& name, double alpha, double beta) {
  const auto given_or = [](double value, double fallback) { return std::isnan(value) ? fallback : value; };
  const double a = given_or(alpha, 1), b = given_or(beta, name == "scaledtanh" ? 1 : 0);
  const std::map<std::string, Function> functions = {
      {"affine", [=](const Tensor& x) { return x * a + b; }},
      {"elu", [=](const Tensor& x) { return elu(x, a); }},
      {"hardsigmoid", [=](const Tensor& x) { return hard_sigmoid(x, given_or(alpha, 0.2), given_or(beta, 0.5)); }},
      {"leakyrelu", [=](const Tensor& x) { return leaky_relu(x, given_or(alpha, 0.01)); }},
      {"relu", relu},
      {"scaledtanh", [=](const Tensor& x) { return tanh(x * b) * a; }},
      {"sigmoid", sigmoid},
      {"softplus", softplus},
      {"softsign", softsign},
      {"tanh", [](const Tensor& x) { return tanh(x); }},
      {"thresholdedrelu", [=](const Tensor& x) { return thresholded_relu(x, a); }},
  };
  if (!functions.contains(name))
    fail("there is no activation {:?}; there are {}", name, fmt::join(std::views::keys(functions), ", "));
  return functions.at(name);
}

/// The functions of a layer.
class Activations {
 public:
  Activations(size_t count, const std::string& names, const Reals& alphas, const Reals& betas, double clip)
      : clip_(clip) {
    if (!(clip > 0)) fail("clip must be positive, not {}", clip);
    require_length(std::ranges::count(names, ',') + 1, count, "activations");
    if (!alphas.empty()) require_length(alphas.size(), count, "alphas");
    if (!betas.empty()) require_length(betas.size(), count, "betas");
    for (size_t start = 0, i = 0; i < count; ++i) {
      const std::string name = names.substr(start, names.find(',', start) - start);
      functions_.push_back(activation(name, alphas.empty() ? NAN : alphas[i], betas.empty() ? NAN : betas[i]));
      start += name.size() + 1;
    }
  }

  const Function& operator[](size_t number) const { return functions_[number]; }
  Tensor gate(size_t number, const Tensor& x) const {
    if (std::isinf(clip_)) return functions_[number](x);
    return functions_[number](clip(x, asarray(-clip_, x.dtype()), asarray(clip_, x.dtype())));
  }

 private:
  std::vector<Function> functions_;
  double clip_;
};

const auto rnn_op = define("rnn", {"reverse", "activations", "alphas", "betas", "clip"},
                           [](const Tensor& x, const Tensor& w, const Tensor& r, const OptionalTensor& bias,
                              const OptionalTensor& lengths, const OptionalTensor& h, bool reverse,
                              const std::string& activations, const Reals& alphas, const Reals& betas, double clip) {
                             const Recurrence layer(x, w, r, bias, lengths, reverse, 1, block);
                             const Activations f(1, activations, alphas, betas, clip);
                             const auto product = layer.product(0, 1);
                             return layer.run({h}, [&](const Tensor& inputs, const Tensors& states) -> Tensors {
                               return {f.gate(0, product(states[0], inputs)[0])};
                             });
                           });

const auto gru_op =
    define("gru", {"reverse", "activations", "alphas", "betas", "clip", "linear_before_reset"},
           [](const Tensor& x, const Tensor& w, const Tensor& r, const OptionalTensor& bias,
              const OptionalTensor& lengths, const OptionalTensor& h, bool reverse, const std::string& activations,
              const Reals& alphas, const Reals& betas, double clip, bool linear_before_reset) {
             const Recurrence layer(x, w, r, bias, lengths, reverse, 3, block);
             const Activations f(2, activations, alphas, betas, clip);
             const auto product = layer.product(0, linear_before_reset ? 3 : 2), after_reset = layer.product(2, 1);
             return layer.run({h}, [&](const Tensor& inputs, const Tensors& states) -> Tensors {
               const Tensor& state = states[0];
               const Tensors in = layer.gates(inputs, 3), own = product(state, {});
               const Tensor update = f.gate(0, in[0] + own[0]), reset = f.gate(0, in[1] + own[1]);
               const Tensor candidate =
                   f.gate(1, in[2] + (linear_before_reset ? reset * own[2] : after_reset(reset * state, {})[0]));
               return {(1 - update) * candidate + update * state};
             });
           });

const auto lstm_op = define(
    "lstm", {"reverse", "activations", "alphas", "betas", "clip", "input_forget"},
    [](const Tensor& x, const Tensor& w, const Tensor& r, const OptionalTensor& bias, const OptionalTensor& lengths,
       const OptionalTensor& h, const OptionalTensor& c, const OptionalTensor& peepholes, bool reverse,
       const std::string& activations, const Reals& alphas, const Reals& betas, double clip, bool input_forget) {
      const Recurrence layer(x, w, r, bias, lengths, reverse, 4, block);
      const Activations f(3, activations, alphas, betas, clip);
      const auto product = layer.product(0, 4);
      const Tensors peeps = peepholes.defined() ? layer.per_unit(peepholes, 3, "the peepholes") : Tensors();
      return layer.run({h, c}, [&](const Tensor& inputs, const Tensors& states) -> Tensors {
        const Tensors sums = product(states[0], inputs);
        const auto gate = [&](int g, const Tensor& cell) {
          return f.gate(0, peeps.empty() ? sums[g] : sums[g] + peeps[g] * cell);
        };
        const Tensor input = gate(0, states[1]), forget = input_forget ? 1 - input : gate(2, states[1]);
        const Tensor cell = forget * states[1] + input * f.gate(1, sums[3]);
        return {gate(1, cell) * f[2](cell), cell};
      });
    });

}  // namespace

Tensors rnn(const Tensor& x, const Tensor& w, const Tensor& r, const Tensor& bias, const Tensor& lengths,
            const Tensor& h, bool reverse, const std::string& activations, const Reals& alphas, const Reals& betas,
            double clip) {
  return rnn_op(x, w, r, bias, lengths, h, reverse, activations, alphas, betas, clip);
}

Tensors gru(const Tensor& x, const Tensor& w, const Tensor& r, const Tensor& bias, const Tensor& lengths,
            const Tensor& h, bool reverse, const std::string& activations, const Reals& alphas, const Reals& betas,
            double clip, bool linear_before_reset) {
  return gru_op(x, w, r, bias, lengths, h, reverse, activations, alphas, betas, clip, linear_before_reset);
}

Tensors lstm(const Tensor& x, const Tensor& w, const Tensor& r, const Tensor& bias, const Tensor& lengths,
             const Tensor& h, const Tensor& c, const Tensor& peepholes, bool reverse, const std::string& activations,
             const Reals& alphas, const Reals& betas, double clip, bool input_forget) {
  return lstm_op(x, w, r, bias, lengths, h, c, peepholes, reverse, activations, alphas, betas, clip, input_forget);
}

}  // namespace tenfold::ops
