#include "loops/print.h"

#include <unordered_map>

#include "expr/index.h"
#include "expr/print.h"
#include "support/lists.h"
#include "support/visit.h"
#include "target/multiply_unit.h"

namespace tenfold {
namespace {

class Printer {
 public:
  explicit Printer(bool anonymous = false, const std::vector<Kernel>* kernels = nullptr)
      : anonymous_(anonymous), kernels_(kernels) {
    naming_.expression = [this](const Expr& e) { return e.op() == Op::Var ? name(e.get(), e->text, e.dtype()) : ""; };
    naming_.array = [this](const ArrayRef& array) { return name(array.get(), array->name, array->dtype); };
  }

  void block(const Block& statements, int depth) {
    for (const Statement& s : statements) {
      text += fmt::format("{:{}}{}\n", "", 2 * depth, headline(s));
      if (const auto* loop = as<For>(s)) block(loop->body, depth + 1);
      if (const auto* branch = as<If>(s)) {
        block(branch->then, depth + 1);
        if (!branch->otherwise.empty()) text += fmt::format("{:{}}else:\n", "", 2 * depth);
        block(branch->otherwise, depth + 1);
      }
    }
  }

  void kernel(const Kernel& k) {
    const std::string parameters = arguments(k.arrays, k.scalars);
    text += fmt::format("kernel {}({}) for {} in {}:\n", anonymous_ ? "" : k.name, parameters, show(k.task),
                        show(k.task.extent()));
    block(k.body, 1);
  }

  std::string headline(const Statement& s) {
    // Names are numbered on first sight, so each part is printed in a statement of its own or in a braced list.
    const auto line = [](fmt::string_view pattern, const std::array<std::string, 4>& parts) {
      return fmt::format(fmt::runtime(pattern), parts[0], parts[1], parts[2], parts[3]);
    };
    return match(
        s->kind(),
        [&](const For& f) {
          return line("{}for {} in {}:", {f.kind == LoopKind::Serial ? "" : fmt::format("{} ", name_of(f.kind)),
                                          show(f.var), show(f.extent)});
        },
        [&](const If& i) { return line("if {}:", {show(i.condition)}); },
        [&](const Break& b) { return line("break if {}", {show(b.condition)}); },
        [&](const Let& l) { return line("{} = {}", {show(l.var), show(l.value)}); },
        [&](const Store& w) { return line("{}{} = {}", {naming_.array(w.array), show(w.index), show(w.value)}); },
        [&](const Assert& a) {
          return line("assert {}, {} {}", {show(a.condition), fmt::format("{:?}", a.message), show(a.details)});
        },
        [&](const Prefetch& p) { return line("prefetch {}{}", {naming_.array(p.array), show(p.index)}); },
        [&](const Barrier&) { return std::string("barrier"); },
        [&](const Allreduce& a) {
          return line("allreduce {} over {}: {} -> {}",
                      {arguments(a.totals, {}), fmt::format("{} threads, {} apart", a.width, a.stride),
                       show(joined(a.left, a.right)), show(a.combined)});
        },
        [&](const Copy& c) {
          return line("copy {} to {} from {} if {}",
                      {std::to_string(c.count), show(c.to), show(c.from), show(c.condition)});
        },
        [&](const Multiply& m) {
          const Exprs axes = {m.row, m.column, m.depth};
          return line("{} += {} for {} in {}", {fmt::format("{} {}", m.unit->name, show(load(m.totals, {m.first}))),
                                                show(Exprs{m.left, m.right}), show(axes), show(extents_of(axes))});
        },
        [&](const Await& a) { return line("await copies but {}", {std::to_string(a.unfinished)}); },
        [&](const Allocate& a) {
          return line("{}: {}{} in {}",
                      {naming_.array(a.array), std::string(name_of(a.array->dtype)), show(a.array->shape), place(a)});
        },
        [&](const Launch& l) {
          return line("launch {}({}) with {} tasks", {kernels_ ? (*kernels_)[l.kernel].name : std::to_string(l.kernel),
                                                      arguments(l.arrays, l.scalars), show(l.tasks)});
        });
  }

  std::string text;

 private:
  template <class T>
  std::string show(const T& part) {
    return to_string(part, naming_);
  }

  std::string place(const Allocate& a) {
    constexpr std::string_view names[] = {"registers",      "scratch", "workspace",     "weights", "input",
                                          "shape of input", "output",  "growing block", "shared"};
    const std::string memory(names[static_cast<int>(a.memory)]);
    return a.place.defined() ? fmt::format("{} at {}", memory, show(a.place)) : memory;
  }

  std::string arguments(const std::vector<ArrayRef>& arrays, const Exprs& scalars) {
    std::vector<std::string> parts = mapped(arrays, naming_.array);
    for (const Expr& scalar : scalars) parts.push_back(show(scalar));
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  std::string name(const void* object, const std::string& given, DType dtype) {
    const auto [entry, added] = names_.try_emplace(object);
    if (!added) return entry->second;
    const std::string base = anonymous_ ? std::string(name_of(dtype)) : given;
    const int earlier = counts_[base]++;
    return entry->second = earlier == 0 ? base : fmt::format("{}#{}", base, earlier);
  }

  bool anonymous_;
  const std::vector<Kernel>* kernels_;
  Naming naming_;
  std::unordered_map<const void*, std::string> names_;
  std::unordered_map<std::string, int> counts_;
};

}  // namespace

std::string to_string(const Block& block) {
  Printer printer;
  printer.block(block, 0);
  return printer.text;
}

std::string to_string(const Program& program) {
  std::string text;
  for (const Kernel& kernel : program.kernels) {
    Printer printer;
    printer.kernel(kernel);
    text += printer.text + "\n";
  }
  Printer printer(false, &program.kernels);
  printer.block(program.body, 1);
  return text + "main:\n" + printer.text;
}

std::function<std::string(const Statement&)> headline_printer(const Program& program) {
  return [printer = std::make_shared<Printer>(false, &program.kernels)](const Statement& s) {
    return printer->headline(s);
  };
}

std::string structure_of(const Kernel& kernel) {
  Printer printer(true);
  printer.kernel(kernel);
  return printer.text;
}

}  // namespace tenfold
