// One kernel for a GPU as source text: its blocks and threads, shared memory, wide accesses and reports of failure.
#pragma once

#include "codegen/source/function.h"
#include "runtime/device_code.h"
#include "target/target.h"

namespace tenfold::source {

/// Whether the kernel can fail.
bool has_checks(const Kernel& kernel);

class KernelPrinter : public FunctionPrinter {
 public:
  /// Adds the kernel's description and its messages to `code`.
  KernelPrinter(const GpuDialect& dialect, ScalarPrinter& scalars, Identifiers taken, DeviceCode& code)
      : FunctionPrinter(scalars, std::move(taken)), dialect_(dialect), code_(code) {}

  /// `may_follow_failure` says whether any kernel of the program has checks.
  std::string text_of(const Kernel& kernel, const std::string& name, bool may_follow_failure);

 private:
  using Texts = std::vector<std::string>;

  // kernel.cpp
  void print(const For& loop) override;
  void print(const Allocate& allocation) override;
  void print_for_threads(const Statement& s) override;
  void print_joint(const Barrier& barrier);
  void print_check(const std::vector<Code>& condition_and_details, std::string_view message) override;
  Code element(const Expr& load, const Code& index) override;
  std::string subscript(const ArrayRef& array, const std::string& index) override;
  void watch_for_failure(const std::string& block);
  void take_list();
  std::string add_array(const std::string& name, DType dtype, bool is_constant);
  std::string add_scalar(const std::string& name, DType dtype);
  void declare_shared(const std::string& name, DType dtype, int64_t count);
  void print_wide_move(const For& loop);

  // allreduce.cpp
  void print_joint(const Allreduce& allreduce);
  void declare_exchanges(const Block& body);
  /// How many of a group's threads lie in one warp, and reach each other by shuffles.
  int64_t within_warp(const Allreduce& allreduce) const;
  /// These two are for the elements from `first` on that are exchanged at once.
  void reduce_by_shuffles(const Allreduce& allreduce, const Expr& first, int64_t count);
  void reduce_in_memory(const Allreduce& allreduce, const Expr& first, int64_t count, int64_t distance);
  Texts totals_at(const Allreduce& allreduce, const Expr& element);
  void combine(const Allreduce& allreduce, const Texts& totals, const Texts& others);

  // multiply.cpp
  void print_joint(const Copy& copy);
  void print_joint(const Await& await);
  void print_joint(const Multiply& multiply);
  std::string address_of(const Expr& element);
  Expr open_unrolled(int64_t count, std::string name);

  const GpuDialect& dialect_;
  DeviceCode& code_;
  DeviceKernel about_;
  Texts parameters_;
  std::unordered_map<ArrayRef, Memory> local_;                 ///< The arrays that the kernel allocates.
  std::vector<ArrayRef> factors_;                              ///< Those that a multiply unit reads.
  std::map<std::pair<size_t, DType>, std::string> exchanges_;  ///< By a total's position and type.
  Expr thread_;
  bool is_listed_ = false;
  bool is_synchronized_ = false;  ///< Whether threads wait for each other, and so none may leave.
};

}  // namespace tenfold::source
