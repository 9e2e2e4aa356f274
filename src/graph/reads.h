// Keeping the reads of a user's formula in bounds.
//
// A read that is proven in bounds, perhaps by a condition around it, is left alone. One that is proven out of bounds is
// refused. One that is in bounds exactly when the dimensions meet a condition becomes a requirement, tested once for
// each call. Any other, such as one at an index from data, is checked where it happens.
#pragma once

#include "graph/tensor.h"

namespace tenfold {

/// While it lives, the formulas that this thread makes answer for their own reads, as those of the library do.
class TrustedScope {
 public:
  explicit TrustedScope(bool trusted = true);
  ~TrustedScope();
  TrustedScope(const TrustedScope&) = delete;
  TrustedScope& operator=(const TrustedScope&) = delete;

 private:
  bool outer_;
};

/// Where expressions are evaluated: at each point of `axes`, outermost first, at which `guard` holds.
struct ReadSite {
  std::string stage;
  Exprs axes;
  Expr guard = boolean(true);
};

/// Refuses a message that has more "{}" than details, or has another brace that is not doubled.
void check_message(std::string_view message, size_t details);

/// `roots`, with all their loads made safe. It states requirements, and so needs a `RequirementScope`.
Exprs with_checked_reads(const Exprs& roots, const ReadSite& site);
/// The same for the index of an element that is written.
Index checked_destination(const Expr& element, const ReadSite& site);
/// The results of a compute or a scatter that is made safe, unless it is trusted.
Tensors with_checked_reads(const Node& node);

}  // namespace tenfold
