#include "codegen/source/function.h"

#include <fmt/ranges.h>

#include "expr/walk.h"
#include "loops/random_bits.h"
#include "support/fail.h"
#include "support/lists.h"
#include "support/visit.h"

namespace tenfold::source {
namespace {

/// A longer subexpression gets a name.
constexpr size_t longest_value = 72;

bool is_masked_load(const Expr& e) { return e.op() == Op::Masked && e.arg(1).op() == Op::Load; }

/// What may be evaluated before an expression. The load under a mask may not.
Exprs operands_of(const Expr& e) { return is_masked_load(e) ? Exprs{e.arg(0), e.arg(1).arg(0)} : e->args; }

/// Goes backward, so that what only unused statements use is dropped too. `used` gathers variables and arrays.
Block without_unused(const Block& block, std::unordered_set<const void*>& used) {
  Block kept;
  for (auto s = block.rbegin(); s != block.rend(); ++s) {
    StatementNode node = **s;
    Exprs reads = expressions_of(*s);
    const auto use = [&](const ArrayRef& array) { used.insert(array.get()); };
    if (auto* loop = std::get_if<For>(&node)) loop->body = without_unused(loop->body, used);
    if (auto* branch = std::get_if<If>(&node)) {
      branch->otherwise = without_unused(branch->otherwise, used);
      branch->then = without_unused(branch->then, used);
    }
    if (const auto* let = as<Let>(*s); let != nullptr && used.erase(let->var.get()) == 0) {
      if (!let->value->has_check) continue;
      node = If{let->value, {}, {}};
    }
    if (const auto* let = as<Let>(*s)) reads = {let->value};
    if (const auto* allocation = as<Allocate>(*s)) {
      if (allocation->memory != Memory::Output && !used.contains(allocation->array.get())) continue;
      use(allocation->parent);
      if (allocation->memory == Memory::Growing || (allocation->memory == Memory::Workspace && !allocation->parent))
        reads = joined(reads, allocation->array->shape);
    }
    if (const auto* store = as<Store>(*s)) use(store->array);
    if (const auto* hint = as<Prefetch>(*s)) use(hint->array);
    if (const auto* allreduce = as<Allreduce>(*s)) std::ranges::for_each(allreduce->totals, use);
    if (const auto* multiply = as<Multiply>(*s)) use(multiply->totals);
    if (const auto* launch = as<Launch>(*s)) {
      std::ranges::for_each(launch->arrays, use);
      reads = joined(launch->scalars, {launch->tasks, launch->scratch_bytes});
    }
    for (const Expr& e : subexpressions(reads)) e.op() == Op::Load ? use(e->array) : void(used.insert(e.get()));
    kept.push_back(std::make_shared<const StatementNode>(std::move(node)));
  }
  std::ranges::reverse(kept);
  return kept;
}

/// A check's message as a format for printf.
std::string printf_format(std::string_view message, std::string_view integer) {
  std::string format;
  while (!message.empty()) {
    const bool is_value = message.starts_with("{}");
    if (message[0] != '\0') format += is_value ? integer : message[0] == '%' ? "%%" : message.substr(0, 1);
    message.remove_prefix(is_value || message.starts_with("{{") || message.starts_with("}}") ? 2 : 1);
  }
  return format;
}

}  // namespace

std::unordered_set<ArrayRef> written_arrays(const Block& block) {
  std::unordered_set<ArrayRef> written;
  for_each_statement(block, [&](const Statement& s) {
    if (const auto* store = as<Store>(s)) written.insert(store->array);
  });
  return written;
}

std::string FunctionPrinter::print(const Kernel& kernel, const std::string& name) {
  const std::unordered_set<ArrayRef> written = written_arrays(kernel.body);
  std::string parameters;
  for (const ArrayRef& array : kernel.arrays) parameters += ",\n    " + declare(array, !written.contains(array));
  for (const Expr& scalar : kernel.scalars) {
    parameters += fmt::format(",\n    {} {}", scalars_.type(scalar.dtype()),
                              variables_[scalar] = identifiers_.fresh(scalar->text));
  }
  variables_[kernel.task] = scalars_.dialect.task;
  const std::string head =
      fmt::format(fmt::runtime(scalars_.dialect.kernel), fmt::arg("name", name), fmt::arg("parameters", parameters));
  return head + " {\n" + finish(kernel.body) + "}\n";
}

std::string FunctionPrinter::finish(const Block& body) {
  std::unordered_set<const void*> used;
  print(without_unused(body, used));
  if (!scalars_.dialect.end_of_function.empty()) line(std::string(scalars_.dialect.end_of_function));
  return std::move(text_);
}

void FunctionPrinter::line(const std::string& content) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, content); }

void FunctionPrinter::print(const Block& block) {
  for (const Statement& s : block) {
    match(
        s->kind(), [&](const OfThreads auto&) { print_for_threads(s); },
        [this](const auto& kind) { this->print(kind); });
  }
}

void FunctionPrinter::print_inside(const Block& block) {
  ++depth_;
  print(block);
  --depth_;
}

void FunctionPrinter::print(const For& loop) {
  open_loop(loop.var, loop.extent, loop.kind);
  print(loop.body);
  close_block();
}

void FunctionPrinter::open_loop(const Expr& var, const Expr& extent, LoopKind kind) {
  Code end = values({extent})[0];
  if (extent->has_load) end = named("count", DType::Int64, end);
  const std::string& name = variables_[var] = identifiers_.fresh(var->text);
  if (kind == LoopKind::Unrolled) line(fmt::format(fmt::runtime(scalars_.dialect.unroll), fmt::arg("count", end.text)));
  line(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1}) {{{3}", scalars_.type(scalars_.computed_as(var)), name,
                   end.within(Code::Sum), kind == LoopKind::Vector ? "  // the lanes of a vector" : ""));
  ++depth_;
}

void FunctionPrinter::open_block(const std::string& head) {
  line(head + " {");
  ++depth_;
}

void FunctionPrinter::close_block() {
  --depth_;
  line("}");
}

void FunctionPrinter::print(const If& branch) {
  const Code condition = values({branch.condition})[0];
  if (branch.then.empty() && branch.otherwise.empty())
    return line(fmt::format("(void){};", condition.within(Code::Atom)));
  line(fmt::format("if ({}) {{", condition.text));
  print_inside(branch.then);
  if (!branch.otherwise.empty()) line("} else {");
  print_inside(branch.otherwise);
  line("}");
}

void FunctionPrinter::print(const Break& exit) { line(fmt::format("if ({}) break;", value(exit.condition))); }

void FunctionPrinter::print(const Let& let) {
  const Code code = values({let.value})[0];
  variables_[let.var] = named(let.var->text, scalars_.computed_as(let.var), code).text;
}

void FunctionPrinter::print(const Store& store) {
  const std::vector<Code> parts = values({store.index[0], store.value});
  line(fmt::format("{} = {};", subscript(store.array, parts[0].text), parts[1].text));
}

void FunctionPrinter::print(const Assert& assertion) {
  print_check(values(joined({assertion.condition}, assertion.details)), assertion.message);
}

void FunctionPrinter::print(const Prefetch& hint) {
  const std::string index = value(hint.index[0]);
  line(fmt::format(fmt::runtime(scalars_.dialect.prefetch), fmt::arg("array", arrays_.at(hint.array)),
                   fmt::arg("index", index)) +
       ";");
}

void FunctionPrinter::print(const Allocate& allocation) {
  if (allocation.memory == Memory::Scratch) return place(allocation, std::string(scalars_.dialect.scratch));
  ensure(allocation.memory == Memory::Registers, "a kernel allocates only registers and scratch");
  const Array& array = *allocation.array;
  line(fmt::format("{} {}[{}] = {{0}};", scalars_.type(array.dtype),
                   arrays_[allocation.array] = identifiers_.fresh(array.name),
                   std::max<int64_t>(array.shape[0]->high, 1)));
}

void FunctionPrinter::print(const Launch&) { ensure(false, "only the entry function launches kernels"); }
void FunctionPrinter::print_for_threads(const Statement&) {
  ensure(false, "only a GPU has threads that work together");
}

std::string FunctionPrinter::declare(const ArrayRef& array, bool is_constant) {
  const std::string element = (is_constant ? "const " : "") + scalars_.type(array->dtype);
  return fmt::format(fmt::runtime(scalars_.dialect.pointer), fmt::arg("T", element)) + " " +
         (arrays_[array] = identifiers_.fresh(array->name));
}

void FunctionPrinter::place(const Allocate& allocation, const std::string& base) {
  const std::string offset = values({allocation.place})[0].within(Code::Product);
  const std::string pointer =
      fmt::format(fmt::runtime(scalars_.dialect.pointer), fmt::arg("T", scalars_.type(allocation.array->dtype)));
  line(fmt::format("{} = ({})({} + {});", declare(allocation.array), pointer, base, offset));
}

void FunctionPrinter::print_check(const std::vector<Code>& condition_and_details, std::string_view message) {
  const Dialect& dialect = scalars_.dialect;
  const std::string format = printf_format(message, dialect.integer_format);
  std::string arguments = string_literal(format.empty() ? "a check failed" : format);
  // The message may leave details out.
  const size_t shown = printf_format(message, "##").size() - printf_format(message, "#").size();
  for (size_t i = 1; i < condition_and_details.size(); ++i) {
    const std::string detail = condition_and_details[i].within(Code::Atom);
    i <= shown ? void(arguments += ", (long long)" + detail) : line("(void)" + detail + ";");
  }
  line(fmt::format("if (!{}) {}", condition_and_details[0].within(Code::Atom),
                   fmt::format(fmt::runtime(dialect.fail), fmt::arg("arguments", arguments))));
}

Code FunctionPrinter::named(std::string_view hint, DType dtype, const Code& code) {
  const std::string name = identifiers_.fresh(hint);
  line(fmt::format("const {} {} = {};", scalars_.type(dtype), name, code.text));
  return {name};
}

std::string FunctionPrinter::subscript(const ArrayRef& array, const std::string& index) {
  return fmt::format("{}[{}]", arrays_.at(array), index);
}

Code FunctionPrinter::element(const Expr& load, const Code& index) {
  const std::string text = subscript(load->array, index.text);
  const bool is_byte = scalars_.stored_type(load.dtype()) != scalars_.type(load.dtype());
  return is_byte ? Code{"(bool)" + text, Code::Unary} : Code{text};
}

Code FunctionPrinter::code_of(const Expr& e, const std::vector<Code>& args) {
  switch (e.op()) {
    case Op::Const: return scalars_.literal(scalar_of(e));
    case Op::Var:
      if (e == random_bits()) return {"random_bits()"};
      ensure(variables_.contains(e), "each variable has a value");
      return {variables_[e]};
    case Op::Load: return element(e, args[0]);
    case Op::Masked:
      if (!is_masked_load(e)) return {fmt::format("((void){}, {})", args[0].within(Code::Atom), args[1].text)};
      return {fmt::format("{} ? {} : 0", args[0].within(Code::Logic), element(e.arg(1), args[1]).within(Code::Logic)),
              Code::Choice};
    case Op::Check: print_check(joined<Code>({args[0]}, {args.begin() + 2, args.end()}), e->text); return args[1];
    default: return scalars_.apply(e, args);
  }
}

std::vector<Code> FunctionPrinter::values(const Exprs& roots) {
  std::unordered_map<Expr, int> uses;
  Exprs order;
  const auto visit = [&](const auto& self, const Expr& e) -> void {
    if (uses[e]++ > 0) return;
    for (const Expr& operand : operands_of(e)) self(self, operand);
    order.push_back(e);
  };
  for (const Expr& root : roots) visit(visit, root);

  std::unordered_map<Expr, Code> codes;
  const auto codes_of = [&](const Exprs& list) { return mapped(list, [&](const Expr& e) { return codes.at(e); }); };
  for (const Expr& e : order) {
    const Code code = code_of(e, codes_of(operands_of(e)));
    const bool is_long = code.text.size() > longest_value && !contains(roots, e);
    codes[e] = !e->args.empty() && (uses[e] > 1 || is_long) ? named("t", scalars_.computed_as(e), code) : code;
  }
  return codes_of(roots);
}

}  // namespace tenfold::source
