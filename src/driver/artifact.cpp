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

Artifact::Artifact(const std::vector<CompiledVariant>& variants) {
  std::vector<runtime::Variant> stored = mapped(variants, stored_form);
  const runtime::Layout layout = runtime::lay_out(stored);
  const auto pages = std::make_shared<runtime::Pages>(layout.size);
  std::ranges::copy(std::as_bytes(std::span(layout.head)), pages->data());

  image_ = {pages, pages->data()};
  size_ = layout.size;
  for (const runtime::Variant& variant : stored) {
    weights_.emplace_back(pages->data() + variant.weight_offset, variant.weight_bytes);
  }
}

void Artifact::save(const std::string& path) const { replace_file(path, bytes()); }

}  // namespace tenfold
