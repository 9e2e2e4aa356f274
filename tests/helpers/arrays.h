// Making and reading host arrays, and seeing errors, in tests.
#pragma once

#include <string>
#include <vector>

#include "graph/host_array.h"
#include "helpers/random.h"

namespace tenfold {

using Numbers = std::vector<double>;

inline HostArray array_of(DType dtype, Ints shape, const Numbers& numbers) {
  HostArray array = HostArray::zeros(dtype, std::move(shape));
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, Scalar::of_real(dtype, numbers.at(i)));
  return array;
}

inline HostArray random_array(Random& random, DType dtype, Ints shape, double low = -1, double high = 1) {
  HostArray array = HostArray::zeros(dtype, std::move(shape));
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, Scalar::of_real(dtype, random.real(low, high)));
  return array;
}

inline Numbers numbers_of(const HostArray& array) {
  Numbers numbers(array.size());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = array.at(i).real + static_cast<double>(array.at(i).integer);
  return numbers;
}

/// The message of the `Kind` of error that `body` throws.
template <class Kind, class Body>
std::string error_of(Body body) {
  try {
    body();
  } catch (const Kind& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace tenfold
