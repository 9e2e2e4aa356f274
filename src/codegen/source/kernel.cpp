#include "codegen/source/kernel.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "expr/walk.h"
#include "support/fail.h"
#include "support/lists.h"
#include "support/visit.h"
#include "target/multiply_unit.h"

namespace tenfold::source {
namespace {

using namespace fmt::literals;

/// Whether data can steer it to an address or keep it in a loop. After a failure, data may be anything.
bool is_steered(const Kernel& kernel) {
  const auto is_from_data = [](const Expr& e) { return e.dtype() == DType::Int64 && e->has_load; };
  return std::ranges::any_of(subexpressions(expressions_in(kernel.body)), is_from_data);
}

/// How many blocks must share a multiprocessor, or 1 to leave that to the assembler. Left alone, it gives a thread with
/// 64 sums a few registers more than 128, which halves the threads that can run.
int64_t blocks_to_fit(const Kernel& kernel, int64_t threads) {
  constexpr int64_t registers = 65536, of_thread = 128, bytes_of_sums = 256;
  int64_t largest = 0;
  for (const Allocate& local : all_of_kind<Allocate>(kernel.body)) {
    if (local.memory == Memory::Registers) largest = std::max(largest, size_in_bytes(*local.array)->high);
  }
  // Narrow copies are more, and their addresses would not fit.
  const auto is_narrow = [](const Copy& copy) { return copy.count * size_of(copy.to.dtype()) < Gpu::access_bytes; };
  if (std::ranges::any_of(all_of_kind<Copy>(kernel.body), is_narrow)) return 1;
  return largest == bytes_of_sums ? registers / of_thread / threads : 1;
}

}  // namespace

bool has_checks(const Kernel& kernel) {
  bool found = std::ranges::any_of(expressions_in(kernel.body), [](const Expr& e) { return e->has_check; });
  for_each_statement(kernel.body, [&](const Statement& s) { found |= as<Assert>(s) != nullptr; });
  return found;
}

std::string KernelPrinter::text_of(const Kernel& kernel, const std::string& name, bool may_follow_failure) {
  about_.name = name;
  std::vector<ArrayRef> shared;
  for_each_statement(kernel.body, [&](const Statement& s) {
    if (const auto* loop = as<For>(s); loop != nullptr && loop->kind == LoopKind::Threads)
      about_.threads = loop->extent->high;
    if (const auto* local = as<Allocate>(s)) {
      if (local_.emplace(local->array, local->memory).second && local->memory == Memory::Shared)
        shared.push_back(local->array);
    }
    if (const auto* multiply = as<Multiply>(s)) {
      for (const Expr& factor : {multiply->left, multiply->right}) add_unique(factors_, factor->array);
    }
    is_synchronized_ |= as<Barrier>(s) != nullptr || as<Allreduce>(s) != nullptr;
  });

  // OpenCL takes these only in a kernel's outermost scope. Factors come first, which aligns them for their swizzle.
  shared = joined(factors_, filtered(shared, [&](const ArrayRef& array) { return !contains(factors_, array); }));
  for (const ArrayRef& array : shared)
    declare_shared(arrays_[array] = identifiers_.fresh(array->name), array->dtype, array->shape[0]->high);
  declare_exchanges(kernel.body);

  about_.watches = has_checks(kernel) || (may_follow_failure && is_steered(kernel)) ? 1 : 0;
  const size_t count = kernel.arrays.size() + kernel.scalars.size() + 2 * about_.watches;
  if (dialect_.lists_parameters && count > listed::above_parameters) take_list();
  const std::unordered_set<ArrayRef> written = written_arrays(kernel.body);
  for (const ArrayRef& array : kernel.arrays)
    arrays_[array] = add_array(identifiers_.fresh(array->name), array->dtype, !written.contains(array));
  for (const Expr& scalar : kernel.scalars)
    variables_[scalar] = add_scalar(identifiers_.fresh(scalar->text), scalars_.computed_as(scalar));
  line(fmt::format("const int thread = {};", dialect_.thread));
  const Code block{fmt::format("(int){}", dialect_.block)};
  variables_[kernel.task] = named("block", scalars_.computed_as(kernel.task), block).text;
  if (about_.watches != 0) watch_for_failure(variables_[kernel.task]);

  const std::string body = finish(kernel.body);
  code_.kernels.push_back(about_);
  const int64_t blocks = blocks_to_fit(kernel, about_.threads);
  return fmt::format(fmt::runtime(dialect_.head), "name"_a = name, "threads"_a = about_.threads,
                     "blocks"_a = blocks > 1 ? fmt::format(", {}", blocks) : "",
                     "parameters"_a = fmt::to_string(fmt::join(parameters_, ","))) +
         " {\n" + body + "}\n";
}

void KernelPrinter::watch_for_failure(const std::string& block) {
  add_array("failure", DType::Int64, false);
  add_scalar("turn", DType::Int32);
  line(fmt::format("{0} const flags = ({0})failure;", fmt::format(fmt::runtime(dialect_.pointer), "T"_a = "int")));
  line("if (flags[turn] != 0) {");
  line(fmt::format("  if ({} == 0 && thread == 0) flags[1 - turn] = 1;", block));
  line("  return;");
  line("}");
  if (is_synchronized_) line("bool has_failed = false;");
}

void KernelPrinter::take_list() {
  is_listed_ = true;
  Texts buffers;
  for (size_t i = 0; i < listed::buffers; ++i) buffers.push_back(fmt::format("b{}", i));
  parameters_ = {
      fmt::format("__global const ulong* words, __global uchar* {}", fmt::join(buffers, ", __global uchar* "))};
  line(fmt::format("__global uchar* const buffers[] = {{{}}};", fmt::join(buffers, ", ")));
}

std::string KernelPrinter::add_array(const std::string& name, DType dtype, bool is_constant) {
  const std::string type = (is_constant ? "const " : "") + scalars_.stored_type(dtype);
  if (is_listed_) {
    line(
        fmt::format("__global {0}* const {1} = (__global {0}*)(buffers[words[{2}] >> {3}] + words[{2}] % (1L << {3}));",
                    type, name, about_.parameters.size(), listed::offset_bits));
  } else {
    parameters_.push_back("\n    " + fmt::format(fmt::runtime(dialect_.array), "T"_a = type, "name"_a = name));
    if (!dialect_.find_array.empty()) line(fmt::format(fmt::runtime(dialect_.find_array), "name"_a = name));
  }
  about_.parameters.push_back(0);
  return name;
}

std::string KernelPrinter::add_scalar(const std::string& name, DType dtype) {
  const std::string type = scalars_.stored_type(dtype);
  is_listed_
      ? line(fmt::format("const {0} {1} = *(__global const {0}*)&words[{2}];", type, name, about_.parameters.size()))
      : parameters_.push_back(fmt::format("\n    const {} {}", type, name));
  about_.parameters.push_back(size_of(dtype));
  // The host writes only a bool's lowest bit.
  return dtype == DType::Bool ? fmt::format("(bool)({} & 1)", name) : name;
}

void KernelPrinter::declare_shared(const std::string& name, DType dtype, int64_t count) {
  count = std::max<int64_t>(count, 1);
  line(fmt::format(fmt::runtime(dialect_.shared), "T"_a = scalars_.stored_type(dtype), "name"_a = name,
                   "count"_a = count, "offset"_a = about_.shared_bytes));
  about_.shared_bytes += round_up(count * size_of(dtype), Gpu::access_bytes)->integer;
}

void KernelPrinter::print(const For& loop) {
  if (loop.kind == LoopKind::Vector) return print_wide_move(loop);
  if (loop.kind != LoopKind::Threads) return FunctionPrinter::print(loop);
  variables_[thread_ = loop.var] = "thread";
  FunctionPrinter::print(loop.body);
}

void KernelPrinter::print(const Allocate& allocation) {
  if (allocation.memory == Memory::Shared) return;
  ensure(allocation.memory == Memory::Registers, "a GPU's kernel allocates only registers and shared memory");
  FunctionPrinter::print(allocation);
}

void KernelPrinter::print_for_threads(const Statement& s) {
  match(s->kind(), [this](const OfThreads auto& kind) { this->print_joint(kind); }, [](const auto&) {});
}

void KernelPrinter::print_joint(const Barrier&) { line(std::string(dialect_.barrier)); }

/// A multiply unit reads 16 bytes from each of eight lines at once. Swizzling gives each of those banks of its own.
std::string KernelPrinter::subscript(const ArrayRef& array, const std::string& index) {
  return FunctionPrinter::subscript(array, contains(factors_, array) ? fmt::format("swizzled({})", index) : index);
}

/// The loop copies a few adjacent elements between registers and aligned memory.
void KernelPrinter::print_wide_move(const For& loop) {
  const Store& store = *as<Store>(loop.body[0]);
  const auto in = [&](const ArrayRef& array, Memory memory) {
    return local_.contains(array) && local_[array] == memory;
  };
  const bool is_load = in(store.array, Memory::Registers);
  const Expr written = load(store.array, store.index);
  const Expr &in_memory = is_load ? store.value : written, &in_registers = is_load ? written : store.value;
  const auto place = [&](const Expr& element, int64_t lane) {
    return subscript(element->array, value(substitute(element.arg(0), {{loop.var, lane}})));
  };

  const int64_t lanes = loop.extent->high;
  const DType dtype = store.array->dtype;
  const std::string type = fmt::format("{}{}", dtype == DType::Int8 ? "char" : scalars_.stored_type(dtype), lanes);
  const std::string pointer =
      fmt::format(fmt::runtime(in(in_memory->array, Memory::Shared) ? dialect_.shared_pointer : dialect_.pointer),
                  "T"_a = (is_load ? "const " : "") + type);
  const std::string whole = fmt::format("*({})&{}", pointer, place(in_memory, 0)), name = identifiers_.fresh("wide");
  line(is_load ? fmt::format("const {} {} = {};", type, name, whole) : fmt::format("{} {};", type, name));
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const std::string part = lanes > 4 ? fmt::format("{}.s{}", name, lane) : fmt::format("{}.{}", name, "xyzw"[lane]);
    const std::string own = place(in_registers, lane);
    line(fmt::format("{} = {};", is_load ? own : part, is_load ? part : own));
  }
  if (!is_load) line(fmt::format("{} = {};", whole, name));
}

/// The first thread to fail claims the record, and writes the number of its message and the details.
void KernelPrinter::print_check(const std::vector<Code>& condition_and_details, std::string_view message) {
  add_unique(code_.messages, std::string(message));
  code_.failure_words = std::max(code_.failure_words, std::ssize(condition_and_details) + 1);
  std::string report = fmt::format("failure[1] = {};", position(code_.messages, message));
  for (size_t i = 1; i < condition_and_details.size(); ++i)
    report += fmt::format(" failure[{}] = {};", i + 1, condition_and_details[i].text);
  line(fmt::format("if (!{}) {{", condition_and_details[0].within(Code::Atom)));
  line(fmt::format("  if ({}) {{ {} }}", fmt::format(fmt::runtime(dialect_.claim), "flag"_a = "&flags[1 - turn]"),
                   report));
  line(is_synchronized_ ? "  has_failed = true;" : "  return;");
  line("}");
}

Code KernelPrinter::element(const Expr& load, const Code& index) {
  Code read = FunctionPrinter::element(load, index);
  // A checked index is clamped too, but an empty array has no element to clamp it to.
  if (!is_synchronized_ || !load.arg(0)->has_check) return read;
  return {fmt::format("has_failed ? 0 : {}", read.text), Code::Choice};
}

}  // namespace tenfold::source
