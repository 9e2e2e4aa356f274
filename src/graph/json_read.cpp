// Reads a graph from JSON. Nodes are made by the functions that formulas use, and so pass the same checks.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>

#include "expr/print.h"
#include "expr/walk.h"
#include "graph/base64.h"
#include "graph/contents.h"
#include "graph/control.h"
#include "graph/draw.h"
#include "graph/formula.h"
#include "graph/json.h"
#include "graph/json_names.h"
#include "graph/operator.h"
#include "graph/reads.h"
#include "runtime/float_mode.h"
#include "support/lists.h"

namespace tenfold {
namespace {

using Json = nlohmann::json;

/// Walks over statements recurse.
constexpr int max_block_depth = 200;

/// Fit for a message: short, and on one line.
std::string brief(const Json& json) {
  if (json.is_structured()) return json.is_array() ? "a list" : "an object";
  const std::string text = json.dump(-1, ' ', true);
  return text.size() > 60 ? text.substr(0, 57) + "..." : text;
}

const Json& expect(bool fits, const Json& json, std::string_view what) {
  if (!fits) fail("expected {}, but found {}", what, brief(json));
  return json;  // NOLINT(bugprone-return-const-ref-from-parameter): each caller reads it in the same expression.
}

// Readers of plain values. `field` and `list_of` take any such reader.

template <class Read>
auto field(const Json& object, const char* key, const Read& read) {
  if (!expect(object.is_object(), object, "an object").contains(key)) fail("'{}' is missing", key);
  return in_context(key, [&] { return read(object[key]); });
}

template <class Read>
auto optional_field(const Json& object, const char* key, const Read& read) {
  return object.contains(key) ? field(object, key, read) : decltype(read(object))();
}

template <class Read>
auto list_of(Read read) {
  return [read = std::move(read)](const Json& json) { return mapped(expect(json.is_array(), json, "a list"), read); };
}

std::string text(const Json& json) { return expect(json.is_string(), json, "a string").get<std::string>(); }

int64_t integer(const Json& json) {
  const bool too_large = json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX;
  return expect(json.is_number_integer() && !too_large, json, "a 64-bit integer").get<int64_t>();
}

double real(const Json& json) {
  if (json == "nan" || json == "inf" || json == "-inf") return std::stod(text(json));
  return expect(json.is_number(), json, "a number").get<double>();
}

DType dtype(const Json& json) {
  const auto type = dtype_from_name(text(json));
  expect(type.has_value(), json, "an element type");
  return *type;
}

template <class Enum, class Names>
auto one_of(const Names& names) {
  return [&names](const Json& json) {
    const int found = position(names, text(json));
    expect(found >= 0, json, fmt::format("one of {}", fmt::join(names, ", ")));
    return static_cast<Enum>(found);
  };
}

std::string message(const Json& owner, size_t details) {
  std::string words = field(owner, "message", text);
  check_message(words, details);
  return words;
}

Op op_named(const std::string& name) {
  for (int op = 0; op <= static_cast<int>(Op::Masked); ++op) {
    if (name_of(static_cast<Op>(op)) == name) return static_cast<Op>(op);
  }
  fail("there is no operation {}", brief(name));
}

Tensor read_constant(const Json& json) {
  const DType type = field(json, "dtype", dtype);
  const Ints shape = field(json, "shape", list_of(integer));
  auto data = from_base64(field(json, "data", text));
  if (!data) fail("'data' is not base64");
  double needed = size_of(type);  // Exact for any size that fits in memory, and never wraps.
  for (const int64_t extent : shape) needed *= static_cast<double>(extent);
  if (needed != static_cast<double>(data->size())) fail("{} bytes don't fill {}{}", data->size(), type, shape);
  data->reserve(1);
  const auto owner = std::make_shared<std::vector<std::byte>>(std::move(*data));
  return constant_tensor(type, shape, Bytes(owner, owner->data()));
}

template <class T>
class Table {
 public:
  void define(const std::string& id, T value) {
    if (!entries_.emplace(id, std::move(value)).second) fail("{} is defined twice", brief(id));
  }
  const T& operator[](const Json& id) const {
    const auto found = entries_.find(text(id));
    if (found == entries_.end()) fail("{} is not defined before this use", brief(id));
    return found->second;
  }

 private:
  std::unordered_map<std::string, T> entries_;
};

class Reader {
 public:
  Graph graph(const Json& json) {
    const auto nodes = field(json, "nodes", list_of([](const Json& node) { return &node; }));
    for (size_t i = 0; i < nodes.size(); ++i) in_context(fmt::format("node {}", i), [&] { node(*nodes[i]); });
    return {field(json, "inputs", list_of(tensor)),
            field(json, "outputs", list_of([&](const Json& output) { return field(output, "tensor", tensor); })),
            field(json, "outputs", list_of([](const Json& output) { return field(output, "name", text); })),
            requirements(json), optional_field(json, "measures", list_of(tensor))};
  }

 private:
  template <class T>
  using Read = std::function<T(const Json&)>;

  const Read<ArrayRef> array = [this](const Json& id) { return arrays_[id]; };
  const Read<ArrayRef> buffer = [this](const Json& id) { return buffers_[id]; };
  const Read<Tensor> tensor = [this](const Json& id) { return tensors_[id]; };
  const Read<Tensor> optional_tensor = [this](const Json& id) { return id.is_null() ? Tensor() : tensors_[id]; };
  const Read<Expr> expr = [this](const Json& json) { return json.is_number() ? integer(json) : expressions_[json]; };
  const Read<Exprs> exprs = list_of(expr);

  /// A reader of expressions that are `what`.
  template <class Predicate>
  Read<Expr> such_that(std::string_view what, Predicate fits) const {
    return [=, this](const Json& json) { return expr(expect(fits(expr(json)), json, what)); };
  }
  const Read<Expr> condition = such_that("a condition", [](const Expr& e) { return e.dtype() == DType::Bool; });
  const Read<Expr> index = such_that("an int64", [](const Expr& e) { return e.dtype() == DType::Int64; });
  const Read<Expr> var = such_that("a variable", [](const Expr& e) { return e.op() == Op::Var && !e->is_index; });
  const Read<Expr> an_axis = such_that("an axis", [](const Expr& e) { return e.extent().defined(); });
  const Read<Expr> symbol = such_that("a dimension", [](const Expr& e) { return e->estimate > 0; });

  Expr expression(const Json& json, const std::string& op_name) const {
    if (op_name == "dim") return dim(field(json, "name", text), field(json, "estimate", integer));
    if (op_name == "axis") return axis(field(json, "extent", expr), field(json, "name", text));
    const Op op = op_named(op_name);
    const DType type = field(json, "dtype", dtype);
    const Exprs args = optional_field(json, "args", exprs);
    const bool unary = op == Op::Cast || op == Op::Bitcast;
    if ((unary && args.size() != 1) || (op == Op::Check && args.size() < 2)) {
      fail("cannot make '{}' of {} operands", op_name, args.size());
    }
    switch (op) {
      case Op::Const:
        return is_float(type) ? constant(type, field(json, "value", real))
                              : integer_constant(type, field(json, "value", integer));
      case Op::Var: return variable(type, field(json, "name", text));
      case Op::Load: return load(field(json, "array", array), args);
      case Op::Cast: return cast(type, args[0]);
      case Op::Bitcast: return bitcast(type, args[0]);
      case Op::Check: return checked(args[0], args[1], message(json, args.size() - 2), {args.begin() + 2, args.end()});
      default: return make(op, args);
    }
  }

  void definitions(const Json& owner) {
    for (const Json* json : optional_field(owner, "definitions", list_of([](const Json& item) { return &item; }))) {
      const std::string id = field(*json, "id", text), op = field(*json, "op", text);
      in_context(brief(id), [&] {
        if (op != "array") return expressions_.define(id, expression(*json, op));
        const ArrayRef made =
            make_array(field(*json, "name", text), field(*json, "dtype", dtype), field(*json, "shape", list_of(index)));
        arrays_.define(id, made);
        buffers_.define(id, made);
      });
    }
  }

  template <class Claim>
  Claim claim(const Json& json) const {
    const Exprs details = field(json, "details", list_of(index));
    return {field(json, "condition", condition), message(json, details.size()), details};
  }

  std::vector<Requirement> requirements(const Json& owner) {
    return optional_field(owner, "requirements", list_of([&](const Json& json) {
                            definitions(json);
                            Requirement made = claim<Requirement>(json);
                            require_reads(joined(made.details, {made.condition}), {});
                            return made;
                          }));
  }

  Block block(const Json& json, const char* key, int depth) const {
    if (depth > max_block_depth) fail("statements are nested more than {} deep", max_block_depth);
    const auto items = field(json, key, list_of([](const Json& item) { return &item; }));
    return mapped(items, [&](const Json* item) { return read_statement(*item, depth + 1); });
  }

  Statement read_statement(const Json& json, int depth) const {
    const std::string kind = field(json, "kind", text);
    if (kind == "for") {
      return statement(For{field(json, "var", an_axis), field(json, "extent", index),
                           field(json, "mode", one_of<LoopKind>(loop_kind_names)), block(json, "body", depth)});
    }
    if (kind == "if") {
      return statement(If{field(json, "condition", condition), block(json, "then", depth), block(json, "else", depth)});
    }
    if (kind == "assert") return statement(claim<Assert>(json));
    if (kind == "allocate") {
      return statement(Allocate{field(json, "array", buffer), field(json, "memory", one_of<Memory>(memory_names))});
    }
    const auto value_for = [&](const Expr& place) {
      return field(json, "value",
                   such_that(name_of(place.dtype()), [&](const Expr& e) { return e.dtype() == place.dtype(); }));
    };
    if (kind == "let") return statement(Let{field(json, "var", var), value_for(field(json, "var", var))});
    if (kind != "store" && kind != "prefetch") fail("there is no statement {}", brief(kind));
    const Expr element = load(field(json, "array", array), field(json, "index", exprs));
    if (kind == "prefetch") return statement(Prefetch{element->array, element->args});
    return statement(Store{element->array, element->args, value_for(element)});
  }

  Attribute attribute(const Json& json) const {
    expect(json.is_object() && json.size() == 1, json, "one type with its value");
    const auto optional_expr = [&](const Json& item) { return item.is_null() ? Expr() : expr(item); };
    const auto flag = [](const Json& item) { return expect(item.is_boolean(), item, "true or false").get<bool>(); };
    const Read<Attribute> readers[] = {
        flag, integer, real, text, dtype, list_of(integer), list_of(real), optional_expr, list_of(optional_expr)};
    return readers[one_of<size_t>(attribute_type_names)(json.begin().key())](json.front());
  }

  static void require_reads(const Exprs& formulas, const std::unordered_set<ArrayRef>& readable) {
    for (const Expr& element : find_all(formulas, Op::Load)) {
      if (!readable.contains(element->array)) fail("{} is read, but is not an input", brief(element->array->name));
    }
  }

  Compute read_compute(const Json& json) const {
    Compute formula = {field(json, "axes", list_of(an_axis)), field(json, "values", exprs)};
    if (!json.contains("reduction")) return formula;
    const Json& part = json["reduction"];
    const Reducer r = {field(part, "left", list_of(var)), field(part, "right", list_of(var)),
                       field(part, "combined", exprs), field(part, "identity", exprs)};
    if (r.identity.empty() || r.left.size() != r.identity.size() || r.right.size() != r.identity.size()) {
      fail("a reducer needs an identity, and a left and a right variable for each of its components");
    }
    reducer(r, r.identity);  // For its checks.
    return {formula.axes,
            formula.values,
            r,
            field(part, "axes", list_of(an_axis)),
            field(part, "where", condition),
            field(part, "init", exprs)};
  }

  Tensors read_extern(const Json& json, std::unordered_set<ArrayRef> readable) const {
    const Extern program = {field(json, "outputs", list_of(buffer)), block(json, "body", 0)};
    std::unordered_set<ArrayRef> own(program.outputs.begin(), program.outputs.end());
    for_each_statement(program.body, [&](const Statement& s) {
      if (const auto* allocate = as<Allocate>(s)) own.insert(allocate->array);
      const auto* store = as<Store>(s);
      if (store && !own.contains(store->array)) fail("{} is written, but is not an output", brief(store->array->name));
    });
    readable.merge(own);
    require_reads(expressions_of(program), readable);
    return extern_node(program);
  }

  Tensors read_call(const Json& json, const Tensors& inputs, const std::unordered_set<ArrayRef>& readable) {
    const std::string name = field(json, "op", text);
    Call use = {find_operator(name)};
    if (!use.op) fail<Unsupported>("there is no operator {}; define it before reading the graph", brief(name));
    const Json* attributes =
        field(json, "attributes", [](const Json& j) { return &expect(j.is_object(), j, "an object"); });
    for (auto item = attributes->begin(); item != attributes->end(); ++item) {
      use.attributes[item.key()] = in_context(brief(item.key()), [&] { return attribute(item.value()); });
    }
    require_reads(expressions_of(use), readable);
    const Tensors results = call(use.op, inputs, use.attributes);

    const Exprs symbols = measured_by(results[0].node());
    const auto ids = optional_field(json, "symbols", list_of(text));
    if (ids.size() != symbols.size()) fail("'{}' measures {} dimensions, not {}", name, symbols.size(), ids.size());
    for (size_t i = 0; i < ids.size(); ++i) expressions_.define(ids[i], symbols[i]);
    return results;
  }

  Tensors read_control(const Json& json, bool is_loop, const Tensors& inputs) {
    const auto body = [&](const Json& item) {
      return std::make_shared<const Graph>(field(item, "inputs", list_of(tensor)),
                                           field(item, "outputs", list_of(tensor)), std::vector<std::string>(),
                                           requirements(item), optional_field(item, "measures", list_of(tensor)));
    };
    Control control{field(json, "bodies", list_of(body)),
                    is_loop ? field(json, "count", index) : field(json, "condition", condition),
                    field(json, "measured", list_of(symbol))};
    if (is_loop) {
      control.iteration = field(json, "iteration", symbol);
      control.states = field(json, "states", integer);
      control.completed =
          optional_field(json, "completed", [&](const Json& id) { return id.is_null() ? Expr() : symbol(id); });
    }
    std::vector<Array> types;
    for (const Shape& shape : field(json, "shapes", list_of(list_of(index)))) {
      if (control.bodies.empty() || types.size() == control.bodies[0]->outputs.size())
        fail("it has more shapes than its body has outputs");
      types.push_back({"", control.bodies[0]->outputs[types.size()].dtype(), shape});
    }
    return control_node(std::move(control), inputs, types);
  }

  /// The results, but for their names and the node's stated inputs and requirements.
  Tensors read_kind(const Json& json, const std::string& kind, const Tensors& inputs) {
    std::unordered_set<ArrayRef> readable;
    for (const Tensor& input : inputs) readable.insert(input.array());
    const auto vetted = [&](auto primitive) {
      require_reads(expressions_of(primitive), readable);
      return primitive;
    };
    if (kind == "call") return read_call(json, inputs, readable);
    if (kind == "constant") return {read_constant(json)};
    if (kind == "compute") return compute(vetted(read_compute(json)));
    if (kind == "extern") return read_extern(json, readable);
    if (kind == "if" || kind == "loop") return read_control(json, kind == "loop", inputs);
    if (kind == "scatter") {
      const Tensor data = field(json, "data", tensor);
      if (!contains(inputs, data)) fail("'data' is not an input");
      return {scatter(vetted(Scatter{data, field(json, "axes", list_of(an_axis)), field(json, "index", exprs),
                                     field(json, "previous", var), field(json, "combined", expr)}))};
    }
    if (kind == "measure") {
      if (inputs.empty()) return {draw(field(json, "symbol", symbol))};
      const Array type = *measure(inputs[0], "").measured.array();
      return make_node(Measure{field(json, "symbol", symbol)}, inputs, {type});
    }
    if (kind != "placeholder") fail("there is no kind of node {}", brief(kind));
    const Tensor fallback = optional_field(json, "default", optional_tensor);
    if (fallback.defined() && !fallback.node().as<Constant>()) fail("'default' is not a constant");
    return {placeholder(field(json, "shape", exprs), field(json, "dtype", dtype), "", fallback)};
  }

  void node(const Json& json) {
    const std::string kind = field(json, "kind", text);
    const SourceScope source(optional_field(json, "source", text));
    const Tensors inputs = optional_field(json, "inputs", list_of(kind == "call" ? optional_tensor : tensor));
    definitions(json);
    const Tensors draft = read_kind(json, kind, inputs);

    const auto each_result = [&](const char* key) {
      return field(json, "results", list_of([&](const Json& result) { return field(result, key, text); }));
    };
    const auto ids = each_result("id"), names = each_result("name");
    if (draft.empty() || ids.size() != draft.size()) fail("it has {} results, not {}", draft.size(), ids.size());
    const auto types = mapped(draft, [&](const Tensor& t) { return Array{names[t.position()], t.dtype(), t.shape()}; });
    // What an operator requires holds whether or not the file says so.
    std::vector<Requirement> stated = requirements(json);
    for (const Requirement& own : draft[0].node().requirements) {
      if (std::ranges::count(stated, own.condition, &Requirement::condition) == 0) stated.push_back(own);
    }
    for (const Tensor& result : make_node(draft[0].node().kind, inputs, types, stated)) {
      tensors_.define(ids[result.position()], result);
      arrays_.define(ids[result.position()], result.array());
    }
  }

  Table<Expr> expressions_;
  Table<Tensor> tensors_;
  Table<ArrayRef> buffers_;  ///< The arrays that loop programs own.
  Table<ArrayRef> arrays_;   ///< Those and the tensors.
};

Json parse(std::string_view source) {
  try {
    return Json::parse(source);
  } catch (const Json::parse_error& error) {
    if (error.byte > source.size()) fail("the text ends too early");
    fail("there is a syntax error in line {}", 1 + std::ranges::count(source.substr(0, error.byte - 1), '\n'));
  } catch (const Json::out_of_range&) {
    fail("a number is too large");
  }
}

}  // namespace

Graph graph_from_json(std::string_view source) {
  const runtime::DefaultFloatMode float_mode;
  return in_context("graph JSON", [&] {
    const Json json = parse(source);
    if (!json.contains("format") || json["format"] != std::string(graph_format_name)) {
      fail("this is not a Tenfold graph: it lacks \"format\": \"{}\"", graph_format_name);
    }
    const int64_t version = field(json, "version", integer);
    if (version < 1) fail("there is no version {}", version);
    if (version > graph_format_version) {
      fail<Unsupported>("version {} is newer than {}, the last that this Tenfold reads", version, graph_format_version);
    }
    return Reader().graph(json);
  });
}

}  // namespace tenfold
