// The statements of one function as source text, in any dialect.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "codegen/source/names.h"
#include "codegen/source/scalars.h"
#include "loops/program.h"

namespace tenfold::source {

/// The arrays that a block stores to.
std::unordered_set<ArrayRef> written_arrays(const Block& block);

/// Knows all that a kernel may hold. The printer of an entry function adds launches and the call's memory.
///
/// A vector loop is printed as a plain one: its lanes are independent, so they may as well run in turn.
class FunctionPrinter {
 public:
  /// `taken` holds the file's own names.
  FunctionPrinter(ScalarPrinter& scalars, Identifiers taken) : scalars_(scalars), identifiers_(std::move(taken)) {}
  virtual ~FunctionPrinter() = default;
  FunctionPrinter(const FunctionPrinter&) = delete;
  FunctionPrinter& operator=(const FunctionPrinter&) = delete;

  std::string print(const Kernel& kernel, const std::string& name);

 protected:
  void print(const Block& block);
  virtual void print(const For& loop);
  virtual void print(const Allocate& allocation);
  virtual void print(const Launch& launch);
  /// For the statements that only a GPU has.
  virtual void print_for_threads(const Statement& s);
  virtual void print_check(const std::vector<Code>& condition_and_details, std::string_view message);
  virtual Code element(const Expr& load, const Code& index);
  virtual std::string subscript(const ArrayRef& array, const std::string& index);

  /// Prints a whole function's statements, without those whose results nothing uses, and returns all its text.
  std::string finish(const Block& body);
  /// First prints the checks within them, and names what is long or used twice.
  std::vector<Code> values(const Exprs& roots);
  std::string value(const Expr& e) { return values({e})[0].text; }
  Code named(std::string_view hint, DType dtype, const Code& code);
  void open_loop(const Expr& var, const Expr& extent, LoopKind kind);
  void open_block(const std::string& head);
  void close_block();
  void line(const std::string& content);
  /// Names an array, and gives the start of its declaration as a pointer.
  std::string declare(const ArrayRef& array, bool is_constant = false);
  /// Declares an array at a byte offset.
  void place(const Allocate& allocation, const std::string& base);

  ScalarPrinter& scalars_;
  Identifiers identifiers_;
  std::unordered_map<ArrayRef, std::string> arrays_;
  std::unordered_map<Expr, std::string> variables_;

 private:
  void print(const If& branch);
  void print(const Break& exit);
  void print(const Let& let);
  void print(const Store& store);
  void print(const Assert& assertion);
  void print(const Prefetch& hint);
  void print_inside(const Block& block);
  Code code_of(const Expr& e, const std::vector<Code>& args);

  std::string text_;
  int depth_ = 1;
};

}  // namespace tenfold::source
