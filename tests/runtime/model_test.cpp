// Loading real code, through the C API and its C++ wrapper.
#include <gtest/gtest.h>
#include <tenfold/model.h>

#include <filesystem>

#include "driver/artifact.h"
#include "driver/compile.h"
#include "graph/formula.h"
#include "runtime/cpu.h"
#include "runtime/error_of.h"
#include "runtime/format.h"
#include "support/read_file.h"

namespace tenfold {
namespace {

Model adding(float amount) {
  const Tensor x = placeholder({2}, DType::Float32, "x");
  return compile(Graph({x}, {compute({2}, [&](const Index& i) { return x(i) + amount; })}));
}

/// What the model adds.
float amount_of(const Model& model) {
  const std::array<float, 2> x{};
  return model.run({{"x", x.data(), TENFOLD_FLOAT32, {2}}})[0].as<float>()[1];
}

FileContents artifact_of(const Model& model) {
  const std::string path = testing::TempDir() + "tenfold_model_" + std::to_string(getpid());
  model.save(path);
  const FileContents file = read_file(path);
  std::filesystem::remove(path);
  return file;
}

/// Code for this machine, which claims to need `features`.
CompiledVariant variant(float amount, const std::string& cpu, const std::vector<std::string>& features) {
  const runtime::Variant stored = runtime::read_variants(artifact_of(adding(amount)).bytes())[0];
  const Architecture host = runtime::host_architecture == "x86_64" ? Architecture::X86_64 : Architecture::AArch64;
  return {{cpu, host, features}, stored.signature, stored.elf, 0};
}

TEST(Model, EachLoadGetsItsOwnCode) {
  const Model kept = adding(1);
  EXPECT_EQ(amount_of(adding(2)), 2);
  EXPECT_EQ(amount_of(adding(3)), 3);
  EXPECT_EQ(amount_of(kept), 1);
}

TEST(Model, RunsIntoTheCallersMemory) {
  const std::array<float, 2> x = {1, 2};
  std::array<float, 2> y{};
  adding(5).run_into({x.data()}, {y.data()});
  EXPECT_EQ(y, (std::array<float, 2>{6, 7}));
}

TEST(Model, TakesTheFirstVariantThatFits) {
  const Model model = Artifact(outline_of({variant(1, "future", {"telepathy"}),
                                           variant(2, "present", runtime::host_features()), variant(3, "past", {})}))
                          .load();
  EXPECT_STREQ(model.description().target, "present");
  EXPECT_EQ(amount_of(model), 2);
}

TEST(Model, NamesWhatThisMachineLacks) {
  const Artifact artifact(outline_of({variant(1, "future", {"telepathy"})}));
  EXPECT_TRUE(error_of<Unsupported>([&] {
                artifact.load();
              }).starts_with("the artifact is compiled for future and needs telepathy, which this machine lacks"));
}

TEST(CApi, LoadsACopyFromAnyMemory) {
  std::string bytes = "." + std::string(artifact_of(adding(1)).text());
  tenfold_model* model = nullptr;
  EXPECT_EQ(tenfold_load_in_place(&bytes[1], bytes.size() - 1, 0, &model), TENFOLD_INVALID_MODEL);
  ASSERT_EQ(tenfold_load_copy(&bytes[1], bytes.size() - 1, 0, &model), TENFOLD_OK);
  std::ranges::fill(bytes, 0);

  tenfold_output output{};
  EXPECT_EQ(tenfold_run(model, nullptr, 0, &output), TENFOLD_INVALID_INPUT);
  EXPECT_STREQ(tenfold_last_error(), "input 'x' is missing; the model takes 'x'");
  tenfold_unload(model);
}

}  // namespace
}  // namespace tenfold
