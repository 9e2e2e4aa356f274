#include "driver/artifact.h"

#include <algorithm>

#include "runtime/format.h"
#include "runtime/memory.h"
#include "support/lists.h"
#include "support/replace_file.h"

namespace tenfold {
namespace {

runtime::Variant stored_form(const CompiledVariant& variant) {
  return {.cpu = variant.target.cpu,
          .architecture = variant.target.architecture == Architecture::X86_64 ? "x86_64" : "aarch64",
          .features = variant.target.features,
          .signature = variant.signature,
          .elf = variant.elf,
          .weight_bytes = variant.weight_bytes,
          .device = variant.device};
}

}  // namespace

Outline outline_of(const std::vector<CompiledVariant>& variants) {
  std::vector<runtime::Variant> stored = mapped(variants, stored_form);
  runtime::Layout layout = runtime::lay_out(stored);
  return {std::move(layout.head), layout.size, mapped(stored, std::mem_fn(&runtime::Variant::weight_offset))};
}

Artifact::Artifact(const Outline& outline, const Fill& fill) : size_(outline.size) {
  const auto pages = std::make_shared<runtime::Pages>(size_);
  std::ranges::copy(std::as_bytes(std::span(outline.head)), pages->data());
  for (size_t i = 0; fill && i < outline.weight_offsets.size(); ++i) fill(i, pages->data() + outline.weight_offsets[i]);
  runtime::seal({pages->data(), size_});
  image_ = {pages, pages->data()};
}

void Artifact::save(const std::string& path) const { replace_file(path, bytes()); }

}  // namespace tenfold
