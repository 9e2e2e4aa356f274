// The command line's grammar, and its exit status: 0 for success, 1 for a bad model or input, 2 for a bad command line.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>

#include "cli/commands.h"
#include "support/descriptor.h"
#include "support/fail.h"

namespace tenfold::cli {
namespace {

/// Adds an option that may be repeated, and hands `store` each use's NAME=VALUE, split at the last "=".
void add_assignments(CLI::App& command, const std::string& flag, const std::string& form, const std::string& help,
                     const std::function<bool(const std::string& name, const std::string& value)>& store) {
  const auto parse = [=](const std::string& text) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos || !store(text.substr(0, equals), text.substr(equals + 1))) {
      throw CLI::ValidationError(fmt::format("expected {}, not '{}'", form, text));
    }
  };
  command.add_option(flag, help)->type_name(form)->type_size(1)->expected(1)->take_all()->each(parse);
}

void add_sizes(CLI::App& command, const std::string& flag, const std::string& help,
               std::map<std::string, int64_t>& sizes) {
  add_assignments(command, flag, "NAME=SIZE", help, [&sizes](const std::string& name, const std::string& value) {
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), sizes[name]);
    return error == std::errc() && end == value.data() + value.size() && sizes[name] >= 0;
  });
}

/// A subcommand that reads a model.
CLI::App& add_command(CLI::App& app, const char* name, const char* help, void (*action)(const Options&),
                      Options& options) {
  CLI::App& command = *app.add_subcommand(name, help)->callback([action, &options] { action(options); });
  command.add_option("MODEL", options.model, "The model's file")->required();
  add_sizes(command, "--dim", "Fix a named dimension in the code", options.import.dims);
  command.add_option("--return", options.import.outputs, "Add a named value to the outputs")
      ->type_name("NAME")
      ->allow_extra_args(false);
  return command;
}

void add_compiler_options(CLI::App& command, CompileOptions& options) {
  command
      .add_option("--target", options.target,
                  "host, opencl, cuda, cuda-sm90, or LLVM CPU names such as x86-64-v3,x86-64-v4")
      ->capture_default_str();
  add_assignments(command, "--expansion", "OPERATOR=NAME", "Choose an operator's expansion",
                  [&options](const std::string& op, const std::string& name) {
                    options.expansions[op] = name;
                    return !name.empty();
                  });
  command.add_option("--dump-dir", options.dump_dir, "Write the program here after each pass")->type_name("DIR");
}

void add_runtime_options(CLI::App& command, Options& options) {
  add_assignments(command, "-i,--input", "NAME=FILE", "An input, from a .npy file",
                  [&options](const std::string& name, const std::string& file) {
                    options.inputs.push_back(name + "=" + file);
                    return true;
                  });
  command.add_option("--threads", options.compile.threads, "The most threads to use; all by default")
      ->check(CLI::Range(1, 1 << 16).description(""));
  command.add_option("--device", options.compile.device, "Which GPU to use; 0 by default")
      ->check(CLI::Range(0, 1 << 16).description(""));
}

void define(CLI::App& app, Options& options) {
  app.set_version_flag("--version", "tenfold " TENFOLD_VERSION);
  app.require_subcommand(0, 1);

  CLI::App& compile = add_command(app, "compile", "Compile a model into one file", compile_command, options);
  compile.add_option("-o,--output", options.output, "The artifact to write")->type_name("FILE")->required();

  CLI::App& run = add_command(app, "run", "Run a model on .npy files", run_command, options);
  run.add_option("-o,--output", options.output, "Write a .npy file here for each output")->type_name("DIR");

  CLI::App& bench = add_command(app, "bench", "Time a model", bench_command, options);
  bench.add_option("--seconds", options.seconds, "How long to measure")
      ->check(CLI::Range(0.0, 3600.0).description(""))
      ->capture_default_str();
  bench.add_flag("--profile", options.profile, "Time each kernel too");
  bench.add_flag("--json", options.json, "Print JSON");

  add_command(app, "inspect", "Describe a model, or list the operators that it lacks", inspect_command, options);

  CLI::App& check = add_command(app, "check", "Find the first node that is compiled wrongly", check_command, options);
  check.add_option("--tolerance", options.tolerance, "Of floats, relative to the largest in their tensor")
      ->check(CLI::Range(0.0, 1.0).description(""));

  CLI::App& emit = add_command(app, "emit", "Print a model at some stage of compilation", emit_command, options);
  emit.add_option("--as", options.form, "The form to print")->required()->check(CLI::IsMember(emitted_forms()));
  emit.add_option("-o,--output", options.output, "Write to a file instead")->type_name("FILE");

  for (CLI::App* command : {&compile, &run, &bench, &check, &emit}) add_compiler_options(*command, options.compile);
  for (CLI::App* command : {&compile, &emit})
    command->add_flag("--kv-cache", options.compile.kv_cache, "Keep a decoder's pasts and presents in place");
  for (CLI::App* command : {&run, &bench, &check}) add_runtime_options(*command, options);
  for (CLI::App* command : {&bench, &check}) {
    add_sizes(*command, "--size", "The size of a named dimension in generated inputs; 1 by default", options.sizes);
  }
}

int execute(int argc, char** argv) {
  CLI::App app("Tenfold compiles a model into one native function.", "tenfold");
  Options options;
  options.compile.show_progress = true;
  define(app, options);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A subcommand");
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "tenfold: {} (see --help)\n", error.what());
    return 2;
  }
  if (std::fflush(stdout) != 0) fail<Error>("cannot write the output: {}", system_message());
  return 0;
}

}  // namespace
}  // namespace tenfold::cli

int main(int argc, char** argv) {
  try {
    return tenfold::cli::execute(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tenfold: %s\n", error.what());
    return 1;
  }
}
