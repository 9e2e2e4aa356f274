// Recurrent layers, in one direction, with ONNX's order of gates.
//
// In all of them `x` is [time, batch, features], `w` is [gates * hidden, features] and `r` is [gates * hidden, hidden].
// `bias` has the biases of `w` and then those of `r`. States are [batch, hidden], and start from zeros by default. A
// sequence ends at its entry in `lengths`, and its outputs are zeros from there on; if that is 0, so are its
// last states.
//
// `activations` lists functions by their lower-case ONNX names, with commas between them. Each has its own entry in
// `alphas` and in `betas`, where those are given; a NaN there stands for the default. What the gates pass to their
// functions is first clipped to [-`clip`, `clip`].
#pragma once

#include <cmath>

#include "graph/tensor.h"

namespace tenfold::ops {

/// A plain recurrent layer over `x`, with weights `w` and `r` and `bias`, for sequences of `lengths`, from the state
/// `h`, and backwards if `reverse`. It has one of `activations`, `alphas` and `betas`, and may `clip`. The results are
/// the outputs, [time, batch, hidden], and the last state.
Tensors rnn(const Tensor& x, const Tensor& w, const Tensor& r, const Tensor& bias = {}, const Tensor& lengths = {},
            const Tensor& h = {}, bool reverse = false, const std::string& activations = "tanh",
            const std::vector<double>& alphas = {}, const std::vector<double>& betas = {}, double clip = INFINITY);

/// Gated recurrent units, with the gates update, reset and candidate, and two `activations`. `x`, `w`, `r`, `bias`,
/// `lengths`, `h`, `reverse`, `alphas`, `betas`, `clip` and the results are as for rnn. With `linear_before_reset`, as
/// in PyTorch, the reset gate scales the product of the state and not the state.
Tensors gru(const Tensor& x, const Tensor& w, const Tensor& r, const Tensor& bias = {}, const Tensor& lengths = {},
            const Tensor& h = {}, bool reverse = false, const std::string& activations = "sigmoid,tanh",
            const std::vector<double>& alphas = {}, const std::vector<double>& betas = {}, double clip = INFINITY,
            bool linear_before_reset = false);

/// Long short-term memory, with the gates input, output, forget and candidate, and three `activations`. `x`, `w`, `r`,
/// `bias`, `lengths`, `h`, `reverse`, `alphas`, `betas` and `clip` are as for rnn. `c` is the first cell state, and the
/// last is a third result. `peepholes`, [3 * hidden], lets the first three gates see the cell. With `input_forget`, the
/// forget gate is 1 minus the input gate.
Tensors lstm(const Tensor& x, const Tensor& w, const Tensor& r, const Tensor& bias = {}, const Tensor& lengths = {},
             const Tensor& h = {}, const Tensor& c = {}, const Tensor& peepholes = {}, bool reverse = false,
             const std::string& activations = "sigmoid,tanh,tanh", const std::vector<double>& alphas = {},
             const std::vector<double>& betas = {}, double clip = INFINITY, bool input_forget = false);

}  // namespace tenfold::ops
