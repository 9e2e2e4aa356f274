// Reducing across threads: by shuffles within a warp where the dialect has them, and else through shared memory.
#include <fmt/format.h>

#include "codegen/source/kernel.h"
#include "support/lists.h"
#include "target/target.h"

namespace tenfold::source {

using namespace fmt::literals;

int64_t KernelPrinter::within_warp(const Allreduce& allreduce) const {
  return dialect_.shuffle.empty() ? 1 : std::clamp<int64_t>(Gpu::warp / allreduce.stride, 1, allreduce.width);
}

void KernelPrinter::declare_exchanges(const Block& body) {
  const auto leaves_warp = [&](const Allreduce& allreduce) { return within_warp(allreduce) < allreduce.width; };
  for (const auto& [total, count] : exchanged_elements(filtered(all_of_kind<Allreduce>(body), leaves_warp)))
    declare_shared(exchanges_[total] = identifiers_.fresh("partial"), total.second, count * about_.threads);
}

void KernelPrinter::print_joint(const Allreduce& allreduce) {
  // Reading this many partial results costs about as much as the two barriers of another round.
  constexpr int64_t most_at_once = 16;
  const int64_t at_once = allreduce.exchanged();
  const Expr first = open_unrolled(allreduce.totals[0]->shape[0]->high / at_once, "part") * at_once;
  int64_t done = within_warp(allreduce);
  if (done > 1) reduce_by_shuffles(allreduce, first, done);
  for (; done < allreduce.width; done *= most_at_once)
    reduce_in_memory(allreduce, first, std::min(allreduce.width / done, most_at_once), done * allreduce.stride);
  close_block();
}

KernelPrinter::Texts KernelPrinter::totals_at(const Allreduce& allreduce, const Expr& element) {
  return mapped(allreduce.totals, [&](const ArrayRef& total) { return subscript(total, value(element)); });
}

void KernelPrinter::reduce_by_shuffles(const Allreduce& allreduce, const Expr& first, int64_t count) {
  const Texts totals = totals_at(allreduce, first + open_unrolled(allreduce.exchanged(), "element"));
  for (int64_t apart = count / 2; apart > 0; apart /= 2) {
    combine(allreduce, totals, mapped(totals, [&](const std::string& total) {
              return fmt::format(fmt::runtime(dialect_.shuffle), "value"_a = total,
                                 "thread"_a = fmt::format("thread ^ {}", apart * allreduce.stride));
            }));
  }
  close_block();
}

/// The first of each `count` threads that are `distance` apart combines their results.
void KernelPrinter::reduce_in_memory(const Allreduce& allreduce, const Expr& first, int64_t count, int64_t distance) {
  Texts rows;
  for (const ArrayRef& total : allreduce.totals) rows.push_back(exchanges_.at({rows.size(), total->dtype}));
  const auto of_thread = [&](const Expr& element, int64_t n) {
    const std::string place = value(element * about_.threads + n * distance);
    return mapped(rows, [&](const std::string& row) { return fmt::format("{}[thread + {}]", row, place); });
  };

  Expr element = open_unrolled(allreduce.exchanged(), "element");
  const Texts own = totals_at(allreduce, first + element), places = of_thread(element, 0);
  for (size_t i = 0; i < own.size(); ++i) line(fmt::format("{} = {};", places[i], own[i]));
  close_block();
  print_joint(Barrier{});
  open_block(fmt::format("if ((thread & {}) == 0)", (count - 1) * distance));
  element = open_unrolled(allreduce.exchanged(), "element");
  for (int64_t n = 1; n < count; ++n) combine(allreduce, totals_at(allreduce, first + element), of_thread(element, n));
  close_block();
  close_block();
  print_joint(Barrier{});
}

void KernelPrinter::combine(const Allreduce& allreduce, const Texts& totals, const Texts& others) {
  for (size_t i = 0; i < totals.size(); ++i) {
    const DType dtype = allreduce.totals[i]->dtype;
    variables_[allreduce.left[i]] = named("left", dtype, {totals[i]}).text;
    variables_[allreduce.right[i]] = named("right", dtype, {others[i]}).text;
  }
  const std::vector<Code> results = values(allreduce.combined);
  for (size_t i = 0; i < totals.size(); ++i) line(fmt::format("{} = {};", totals[i], results[i].text));
}

}  // namespace tenfold::source
