#include "codegen/source/scalars.h"

#include <fmt/ranges.h>

#include <cmath>

#include "support/fail.h"
#include "support/lists.h"

namespace tenfold::source {
namespace {

using enum Code::Level;

DType held_as(DType dtype) { return is_half(dtype) ? DType::UInt16 : is_storage(dtype) ? DType::UInt8 : dtype; }

/// Associates to the left.
Code infix(const std::vector<Code>& args, std::string_view symbol, Code::Level level) {
  // Compilers warn of most mixtures that lack parentheses, so only arithmetic goes without.
  const auto tighter = level == Bits ? Unary : level == Comparison ? Sum : static_cast<Code::Level>(level + 1);
  std::string text = args[0].within(level >= Sum ? level : tighter);
  for (const Code& arg : std::span(args).subspan(1)) text += fmt::format(" {} {}", symbol, arg.within(tighter));
  return {text, level};
}

Code prefix(std::string_view symbol, const Code& x) { return {std::string(symbol) + x.within(Atom), Unary}; }

Code call(std::string_view function, const std::vector<Code>& args) {
  return {fmt::format("{}({})", function, fmt::join(mapped(args, [](const Code& arg) { return arg.text; }), ", "))};
}

Code sum_of_terms(const std::vector<Code>& terms) {
  std::string text = terms[0].within(Sum);
  for (const Code& term : std::span(terms).subspan(1)) {
    const std::string part = term.within(Product);
    text += part.starts_with('-') ? " - " + part.substr(1) : " + " + part;
  }
  return {text, Sum};
}

}  // namespace

std::string ScalarPrinter::type(DType dtype) const { return dialect.type(held_as(dtype)); }

std::string ScalarPrinter::stored_type(DType dtype) const {
  return type(dialect.is_gpu && dtype == DType::Bool ? DType::UInt8 : dtype);
}

DType ScalarPrinter::computed_as(const Expr& e) const {
  if (!dialect.is_gpu || e.dtype() != DType::Int64) return e.dtype();
  const auto magnitude = [](const Expr& x) {
    return std::max({-static_cast<double>(x->low), static_cast<double>(x->high), 1.0});
  };
  // Partial sums and products must fit too.
  double largest = 1;
  for (const Expr& arg : e->args) {
    if (e.op() == Op::Add) largest += magnitude(arg);
    if (e.op() == Op::Mul) largest *= magnitude(arg);
  }
  // The bit to spare is for a loop's counter, and for a thread past the end, which is masked.
  return std::max(largest, magnitude(e)) <= 0x1p30 ? DType::Int32 : DType::Int64;
}

Code ScalarPrinter::literal(const Scalar& value) const {
  const auto signed_text = [](const std::string& text) { return Code{text, text.starts_with('-') ? Unary : Atom}; };
  const DType dtype = value.dtype;
  if (dtype == DType::Bool) return {value.integer != 0 ? "true" : "false"};
  if (held_as(dtype) != dtype) {
    uint64_t bits = 0;
    value.write(&bits);
    return {fmt::format("{:#x}", bits)};
  }
  if (is_unsigned(dtype))
    return {fmt::format("{}{}", static_cast<uint64_t>(value.integer), size_of(dtype) < 4 ? "" : "u")};
  if (value.integer == INT64_MIN) return {fmt::format("{} - 1", INT64_MIN + 1), Sum};
  if (!is_float(dtype)) return signed_text(fmt::to_string(value.integer));

  if (!std::isfinite(value.real)) {
    const Code single = signed_text(std::isnan(value.real) ? "NAN" : value.real > 0 ? "INFINITY" : "-INFINITY");
    return dtype == DType::Float64 ? prefix("(double)", single) : single;
  }
  std::string text =
      dtype == DType::Float32 ? fmt::to_string(static_cast<float>(value.real)) : fmt::to_string(value.real);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return signed_text(dtype == DType::Float32 ? text + "f" : text);
}

Code ScalarPrinter::apply(const Expr& e, const std::vector<Code>& args) {
  if (!dialect.is_gpu || e.dtype() != DType::Int64) return apply_as_typed(e, args);
  if (computed_as(e) == DType::Int32) {
    const Code code = apply_as_typed(e, args);
    return contains(mapped(e->args, [&](const Expr& arg) { return computed_as(arg); }), DType::Int64)
               ? prefix("(int)", code)
               : code;
  }
  // Operands may have been narrowed, and the first one decides the type of a sum or a product.
  std::vector<Code> widened = args;
  const bool is_wide = e.arg(0).op() == Op::Var && computed_as(e.arg(0)) == DType::Int64;
  if (e->is_index && (e.op() == Op::Add || e.op() == Op::Mul) && !is_wide) widened[0] = prefix("(long)", args[0]);
  return apply_as_typed(e, widened);
}

Code ScalarPrinter::apply_as_typed(const Expr& e, const std::vector<Code>& args) {
  switch (e.op()) {
    case Op::Cast: return convert(e, args[0]);
    case Op::Bitcast: return type(e.dtype()) == type(e.arg(0).dtype()) ? args[0] : helper(e, args, dialect.bitcast);
    case Op::Eq: return infix(args, "==", Comparison);
    case Op::Lt: return infix(args, "<", Comparison);
    case Op::Le: return infix(args, "<=", Comparison);
    case Op::Select: {
      const Code choice{
          fmt::format("{} ? {} : {}", args[0].within(Logic), args[1].within(Logic), args[2].within(Logic)), Choice};
      // Two literals may both be of a narrower type.
      const bool needs_type = e.arg(1).op() == Op::Const && e.arg(2).op() == Op::Const;
      return needs_type ? prefix("(" + type(e.dtype()) + ")", choice) : choice;
    }
    default: return is_float(e.dtype()) ? apply_to_floats(e, args) : apply_to_integers(e, args);
  }
}

Code ScalarPrinter::apply_to_floats(const Expr& e, const std::vector<Code>& args) {
  switch (e.op()) {
    case Op::Add: return infix(args, "+", Sum);
    case Op::Sub: return infix(args, "-", Sum);
    case Op::Mul: return infix(args, "*", Product);
    case Op::Div: return infix(args, "/", Product);
    case Op::Neg: return prefix("-", args[0]);
    case Op::Fma:
      if (dialect.is_gpu) return call(dialect.math("fma", e.dtype()), args);
      return infix({args[2], infix({args[0], args[1]}, "*", Product)}, "+", Sum);
    case Op::Min: return helper(e, args, "return b < a || b != b ? b : a;");
    case Op::Max: return helper(e, args, "return b > a || b != b ? b : a;");
    case Op::Abs: return call(dialect.math("fabs", e.dtype()), args);
    case Op::Round: return call(dialect.math("rint", e.dtype()), args);
    default: return call(dialect.math(name_of(e.op()), e.dtype()), args);
  }
}

Code ScalarPrinter::apply_to_integers(const Expr& e, const std::vector<Code>& args) {
  const bool is_bool = e.dtype() == DType::Bool, is_signed = is_signed_integer(e.dtype());
  switch (e.op()) {
    case Op::Add: return e->is_index ? sum_of_terms(args) : helper(e, args, "return ({T})(({U})a + ({U})b);");
    case Op::Mul: return e->is_index ? infix(args, "*", Product) : helper(e, args, "return ({T})(({U})a * ({U})b);");
    case Op::Sub: return helper(e, args, "return ({T})(({U})a - ({U})b);");
    case Op::Neg: return helper(e, args, "return ({T})(0 - ({U})a);");
    case Op::Abs: return is_signed ? helper(e, args, "return a < 0 ? ({T})(0 - ({U})a) : a;") : args[0];
    case Op::Min: return helper(e, args, "return b < a ? b : a;");
    case Op::Max: return helper(e, args, "return b > a ? b : a;");
    case Op::Clamp: return helper(e, args, "return a < 0 || b <= 0 ? 0 : a < b ? a : b - 1;");
    case Op::Not: return is_bool ? prefix("!", args[0]) : helper(e, args, "return ({T})~a;");
    case Op::And: return is_bool ? infix(args, "&&", Logic) : infix(args, "&", Bits);
    case Op::Or: return is_bool ? infix(args, "||", Logic) : infix(args, "|", Bits);
    case Op::Xor: return is_bool ? infix(args, "!=", Comparison) : infix(args, "^", Bits);
    case Op::Shl: return helper(e, args, "return ({U})b < {bits} ? ({T})(({U})a << b) : 0;");
    case Op::Shr:
      return helper(e, args,
                    is_signed ? "return a >> (({U})b < {bits} ? b : {bits} - 1);" : "return b < {bits} ? a >> b : 0;");
    case Op::Div:
    case Op::Mod: break;
    default: fail<InternalError>("internal error: '{}' reached code generation", name_of(e.op()));
  }
  const bool is_quotient = e.op() == Op::Div;
  if (e->is_index && e.arg(0)->low >= 0 && e.arg(1)->low > 0) return infix(args, is_quotient ? "/" : "%", Product);
  if (!is_signed) return helper(e, args, is_quotient ? "return b == 0 ? 0 : a / b;" : "return b == 0 ? 0 : a % b;");
  return helper(e, args,
                is_quotient
                    ? "return b == 0 ? 0 : b == -1 ? ({T})(0 - ({U})a) : a / b - (a % b != 0 && (a < 0) != (b < 0));"
                    : "return b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);");
}

Code ScalarPrinter::convert(const Expr& e, const Code& x) {
  const DType to = e.dtype();
  if (is_half(to)) return call(fmt::format("to_{}", name_of(to)), {x});
  if (is_half(e.arg(0).dtype())) return call(fmt::format("from_{}", name_of(e.arg(0).dtype())), {x});
  if (to == DType::Bool) return infix({x, {"0"}}, "!=", Comparison);
  if (!is_float(e.arg(0).dtype()) || is_float(to)) return prefix("(" + type(to) + ")", x);
  const auto bound = [&](const Expr& value) { return literal(scalar_of(value)).within(Unary); };
  const auto as_float = [&](const Expr& value) { return bound(cast(e.arg(0).dtype(), value)); };
  return helper(e, {x},
                fmt::format("return a != a ? 0 : a <= {} ? {} : a >= {} ? {} : ({{T}})a;", as_float(lowest(to)),
                            bound(lowest(to)), as_float(highest(to)), bound(highest(to))));
}

Code ScalarPrinter::helper(const Expr& e, const std::vector<Code>& args, std::string_view body) {
  const auto is_narrowed = [&](const Expr& x) { return computed_as(x) != x.dtype(); };
  const bool is_narrow = is_narrowed(e) && std::ranges::all_of(e->args, is_narrowed) &&
                         contains(std::array{Op::Min, Op::Max, Op::Clamp, Op::Div, Op::Mod}, e.op());
  const DType from = is_narrow ? DType::Int32 : held_as(e.arg(0).dtype()), to = is_narrow ? from : held_as(e.dtype());
  const std::string name =
      fmt::format("{}_{}{}", name_of(e.op()), from == to ? "" : fmt::format("{}_to_", name_of(from)), name_of(to));
  if (!helpers_.contains(name)) {
    const std::string wide = type(size_of(to) == 8 ? DType::UInt64 : DType::UInt32);
    helpers_[name] = fmt::format("{} {} {}({} a{}) {{\n  {}\n}}\n\n", dialect.helper, type(to), name, type(from),
                                 args.size() > 1 ? ", " + type(from) + " b" : "",
                                 fmt::format(fmt::runtime(body), fmt::arg("T", type(to)), fmt::arg("U", wide),
                                             fmt::arg("F", type(from)), fmt::arg("bits", 8 * size_of(to))));
  }
  return call(name, args);
}

std::string ScalarPrinter::helpers() const {
  std::string text;
  for (const auto& [name, definition] : helpers_) text += definition;
  return text;
}

}  // namespace tenfold::source
