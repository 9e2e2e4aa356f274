// The few operations on lists that C++20's ranges make wordy.
#pragma once

#include <algorithm>
#include <iterator>
#include <span>
#include <type_traits>
#include <vector>

namespace tenfold {

template <class Range, class Function>
auto mapped(const Range& range, Function&& function) {
  std::vector<std::decay_t<decltype(function(*std::begin(range)))>> result;
  result.reserve(std::size(range));
  for (const auto& item : range) result.push_back(function(item));
  return result;
}

template <class T, class Predicate>
std::vector<T> filtered(std::vector<T> list, Predicate&& keep) {
  std::erase_if(list, [&](const T& item) { return !keep(item); });
  return list;
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The position of `item`, or -1.
template <class Range, class T>
int position(const Range& range, const T& item) {
  const auto found = std::find(std::begin(range), std::end(range), item);
  return found == std::end(range) ? -1 : static_cast<int>(found - std::begin(range));
}

template <class Range, class T>
bool contains(const Range& range, const T& item) {
  return position(range, item) >= 0;
}

template <class T>
void add_unique(std::vector<T>& list, const T& item) {
  if (!contains(list, item)) list.push_back(item);
}

}  // namespace tenfold
