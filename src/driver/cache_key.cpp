#include "driver/cache_key.h"

#include <fmt/ranges.h>
#include <link.h>

#include <bit>

#include "codegen/nvrtc/nvrtc.h"
#include "driver/cache.h"
#include "graph/json.h"
#include "runtime/cpu.h"
#include "runtime/format.h"
#include "schedule/pin.h"
#include "support/lists.h"

namespace tenfold {
namespace {

/// The notes of the loaded library that holds `function`. Among them is the linker's hash of its contents. The file's
/// date would not do: it may have been rebuilt since this process loaded it.
std::string build_notes(const void* function) {
  struct Search {
    uintptr_t address;
    std::string notes;
  } search{reinterpret_cast<uintptr_t>(function), ""};
  const auto visit = [](dl_phdr_info* library, size_t, void* context) {
    auto& [address, notes] = *static_cast<Search*>(context);
    const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
    const auto holds = [&, at = address](const auto& s) {
      return s.p_type == PT_LOAD && at - library->dlpi_addr - s.p_vaddr < s.p_memsz;
    };
    if (std::ranges::none_of(segments, holds)) return 0;
    for (const auto& segment : segments) {
      const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_NOTE) notes.append(std::bit_cast<const char*>(start), segment.p_memsz);
    }
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.notes;
}

}  // namespace

std::string cache_key(std::span<Compilation> compilations, Constants& constants) {
  std::string text = build_notes(reinterpret_cast<const void*>(&build_notes)) +
                     build_notes(reinterpret_cast<const void*>(&runtime::lay_out));
  text += fmt::format("{}\n", runtime::host_features());  // The code that packs the weights is for this machine.
  for (Compilation& c : compilations) {
    const auto kept = std::make_shared<const Graph>(c.advance("expand").graph);
    const Graph& graph = *kept;
    const auto note = [&](std::span<const std::byte> bytes) {
      constants.add({kept, bytes.data()}, bytes.size());
      return digest(bytes);
    };
    const Target& t = c.target;
    text += fmt::format("{} {} {} {} {} {}\n", t.cpu, t.features, t.l1_bytes, t.l2_bytes, t.cores, c.cache.size());
    if (t.gpu && t.gpu->api == GpuApi::Cuda)
      text += fmt::format("{} {}\n", t.gpu->multiprocessors,
                          nvrtc::Compiler(c.options.package_folders, t.gpu->capability).version());
    // JSON can't hold a name that is not UTF-8.
    for (const std::string& name : joined(mapped(graph.inputs, std::mem_fn(&Tensor::name)), graph.output_names))
      text += name + '\0';
    text += to_json(graph, {note, pin_describer()});
  }
  return digest(std::as_bytes(std::span(text)));
}

}  // namespace tenfold
