// tenfold run: .npy files in and out.
#include <fmt/ranges.h>

#include <cctype>
#include <filesystem>

#include "cli/models.h"
#include "expr/scalar.h"
#include "support/fail.h"

namespace tenfold::cli {
namespace {

/// An output's name comes from the model, so it must never act as a path. Different names get different files.
std::string file_name(std::string_view name, size_t position) {
  std::string stem;
  for (const unsigned char c : name) {
    const bool plain = std::isalnum(c) != 0 || c == '_' || (!stem.empty() && (c == '.' || c == '-'));
    stem += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  constexpr size_t longest = 200;  // File systems allow 255 bytes.
  if (stem.empty() || stem.size() > longest) stem = fmt::format("{}~{}", stem.substr(0, longest), position);
  return stem + ".npy";
}

std::string first_values(const Model::Output& array) {
  constexpr size_t shown = 8;
  const auto dtype = static_cast<DType>(array.dtype);
  const size_t count = array.bytes / size_of(dtype);
  std::vector<std::string> texts;
  for (size_t i = 0; i < std::min(count, shown); ++i) {
    const Scalar value = Scalar::read(dtype, &array.as<std::byte>()[i * size_of(dtype)]);
    texts.push_back(is_float(dtype)      ? fmt::format("{:.6g}", value.real)
                    : is_unsigned(dtype) ? fmt::to_string(static_cast<uint64_t>(value.integer))
                                         : fmt::to_string(value.integer));
  }
  return fmt::format("[{}{}]", fmt::join(texts, ", "), count > shown ? ", ..." : "");
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail<Error>("cannot make the folder '{}': {}", path, error.message());
}

}  // namespace

void run_command(const Options& options) {
  const Model model = open_model(options);
  const std::vector<OwnedInput> inputs = read_inputs(model, options);
  const std::vector<Model::Output> outputs = model.run(views_of(inputs));

  if (!options.output.empty()) make_folder(options.output);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const char* name = model.outputs()[i].name;
    const std::string title = typed_name(name, outputs[i].dtype, outputs[i].shape);
    if (options.output.empty()) {
      fmt::print("{} = {}\n", title, first_values(outputs[i]));
    } else {
      const std::string path = std::filesystem::path(options.output) / file_name(name, i);
      write_npy(path, outputs[i]);
      fmt::print("{} -> {}\n", title, path);
    }
  }
}

}  // namespace tenfold::cli
