#include "runtime/format.h"

#include <gtest/gtest.h>
#include <tenfold/error.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/checksum.h"
#include "runtime/error_of.h"

namespace tenfold::runtime {
namespace {

std::vector<Variant> examples() {
  const Signature signature = {
      {{"x", DType::Int8, {{-1, "n"}, {3}}, 64, {2, 3}}}, {{"y", DType::BFloat16, {}}}, {{"kernel", {"a", "b"}}}};
  return {{"big", "x86_64", {"avx2", "fma"}, signature, "code", 0, 70'000},
          {"small", "aarch64", {}, signature, "more", 0, 100}};
}

std::string image_of(std::vector<Variant> variants) {
  Layout layout = lay_out(variants);
  layout.head.resize(layout.size);
  seal(std::as_writable_bytes(std::span(layout.head)));
  return layout.head;
}

std::vector<Variant> read(std::string_view image) { return read_variants(std::as_bytes(std::span(image))); }

TEST(ArtifactFormat, RoundTrips) {
  const std::string image = image_of(examples());
  const std::vector<Variant> variants = read(image);
  EXPECT_TRUE(image_of(variants) == image);
  EXPECT_EQ(variants[0].features, examples()[0].features);
  EXPECT_EQ(variants[1].signature.inputs[0].default_shape, (std::vector<int64_t>{2, 3}));
  EXPECT_EQ(variants[0].weight_offset, weight_alignment);
  EXPECT_EQ(variants[1].weight_offset, 3 * weight_alignment);
}

TEST(ArtifactFormat, HoldsCodeForAGpu) {
  std::vector<Variant> variants = {examples()[0]};
  variants[0].device = {"cuda", "ptx", std::string("cu\0bin", 6), {{"k", 64, 128, {0, 8}, 1}}, {"index {}"}, 3};
  std::string image = image_of(variants);
  EXPECT_TRUE(image_of(read(image)) == image);
  EXPECT_EQ(read(image)[0].device.binary.size(), 6);
  image[8] = 1;
  EXPECT_EQ(error_of<InvalidModel>([&] { read(image); }), "the artifact is damaged: its checksum is wrong");
}

TEST(ArtifactFormat, RefusesAChangeToAnyByte) {
  std::vector<Variant> variants = examples();
  std::string image = image_of(variants);
  const size_t head_bytes = lay_out(variants).head.size();
  for (size_t i = 0; i < image.size(); i += i < head_bytes || i + 200 > image.size() ? 1 : 101) {
    image[i] ^= 1;
    EXPECT_THROW(read(image), Error) << i;
    image[i] ^= 1;
  }
}

TEST(ArtifactFormat, ItsHashIsXxh64) {
  std::vector<std::byte> bytes;
  for (int size = 0; size < 200; ++size) {
    EXPECT_EQ(xxh64(bytes), XXH64(bytes.data(), bytes.size(), 0)) << size;
    bytes.push_back(static_cast<std::byte>(37 * size + 200));
  }
}

TEST(ArtifactFormat, SaysWhatIsWrong) {
  std::string image = image_of(examples());
  EXPECT_EQ(error_of<InvalidModel>([] { read("hello"); }), "not a Tenfold artifact; `tenfold compile` makes one");
  EXPECT_EQ(error_of<InvalidModel>([&] { read(image.substr(0, 5)); }), "the artifact is truncated within its header");
  EXPECT_EQ(error_of<InvalidModel>([&] { read(image.substr(0, 1000)); }),
            "the artifact is truncated: it has 1000 of 196708 bytes");
  image[8] = 99;
  EXPECT_TRUE(error_of<Unsupported>([&] { read(image); }).starts_with("the artifact has format 99"));
}

}  // namespace
}  // namespace tenfold::runtime
