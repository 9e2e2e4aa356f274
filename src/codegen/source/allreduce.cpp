// Reducing across threads: by shuffles within a warp where the dialect has them, and else through shared memory.
// Each step leaves all threads that took part with the same bits, even if the reducer's operands matter in a tie.
#include <fmt/format.h>

#include "codegen/source/kernel.h"
#include "support/lists.h"
#include "target/target.h"

namespace tenfold::source {

using namespace fmt::literals;

int64_t KernelPrinter::within_warp(const Allreduce& allreduce) const {
  return dialect_.shuffle.empty() ? 1 : std::clamp<int64_t>(Gpu::warp / allreduce.stride, 1, allreduce.width);
}

int64_t KernelPrinter::exchanged_bytes(const Allreduce& allreduce) const {
  int64_t bytes = 0;
  for (const ArrayRef& total : allreduce.totals) bytes += size_of(total->dtype);
  return within_warp(allreduce) < allreduce.width ? bytes : 0;
}

void KernelPrinter::print(const Allreduce& allreduce) {
  // Reading this many partial results costs about as much as the two barriers of another round.
  constexpr int64_t most_at_once = 16;
  const Expr element = axis(allreduce.totals[0]->shape[0], "element");
  open_loop(element, element.extent(), LoopKind::Unrolled);
  const Texts totals = mapped(allreduce.totals, [&](const ArrayRef& total) {
    return fmt::format("{}[{}]", arrays_.at(total), variables_[element]);
  });
  int64_t done = within_warp(allreduce);
  if (done > 1) reduce_by_shuffles(allreduce, totals, done);
  for (; done < allreduce.width; done *= most_at_once)
    reduce_in_memory(allreduce, totals, std::min(allreduce.width / done, most_at_once), done * allreduce.stride);
  close_block();
}

void KernelPrinter::reduce_by_shuffles(const Allreduce& allreduce, const Texts& totals, int64_t count) {
  const auto from = [&](const std::string& thread) {
    return mapped(totals, [&](const std::string& total) {
      return fmt::format(fmt::runtime(dialect_.shuffle), "value"_a = total, "thread"_a = thread);
    });
  };
  for (int64_t apart = count / 2; apart > 0; apart /= 2)
    combine(allreduce, totals, from(fmt::format("thread ^ {}", apart * allreduce.stride)));
  const Texts of_first = from(fmt::format("thread & ~{}", (count - 1) * allreduce.stride));
  for (size_t i = 0; i < totals.size(); ++i) line(fmt::format("{} = {};", totals[i], of_first[i]));
}

/// Each thread combines the results of the `count` that are `distance` apart, itself among them.
void KernelPrinter::reduce_in_memory(const Allreduce& allreduce, const Texts& totals, int64_t count, int64_t distance) {
  Texts rows;
  for (int64_t offset = 0; const ArrayRef& total : allreduce.totals) {
    const std::string pointer =
        fmt::format(fmt::runtime(dialect_.shared_pointer), "T"_a = scalars_.stored_type(total->dtype));
    rows.push_back(identifiers_.fresh("partial"));
    line(fmt::format("{0} const {1} = ({0})(exchange + {2});", pointer, rows.back(), offset));
    line(fmt::format("{}[thread] = {};", rows.back(), totals[rows.size() - 1]));
    offset += about_.threads * size_of(total->dtype);
  }
  print(Barrier{});
  const auto of_thread = [&](int64_t n) {
    return mapped(rows, [&](const std::string& row) {
      return fmt::format("{}[(thread & ~{}) + {}]", row, (count - 1) * distance, n * distance);
    });
  };
  for (size_t i = 0; i < totals.size(); ++i) line(fmt::format("{} = {};", totals[i], of_thread(0)[i]));
  for (int64_t n = 1; n < count; ++n) combine(allreduce, totals, of_thread(n));
  print(Barrier{});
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
