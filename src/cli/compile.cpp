// tenfold compile, and tenfold emit, which stops on the way.
#include <fmt/format.h>

#include "cli/commands.h"
#include "driver/read_graph.h"
#include "support/replace_file.h"

namespace tenfold::cli {

void compile_command(const Options& options) {
  compile_to_file(read_graph(options.model, options.import), options.output, options.compile);
}

void emit_command(const Options& options) {
  const std::string text = emit(read_graph(options.model, options.import), options.form, options.compile);
  if (options.output.empty()) return fmt::print("{}", text);
  replace_file(options.output, std::as_bytes(std::span(text)));
}

}  // namespace tenfold::cli
