#include "support/mapped_file.h"

#include <gtest/gtest.h>
#include <tenfold/error.h>

#include <filesystem>
#include <fstream>

namespace tenfold {
namespace {

TEST(MappedFile, OutlivesItsPath) {
  const std::string path = testing::TempDir() + "tenfold_mapped_file";
  std::ofstream(path) << "abc";
  const MappedFile file = map_file(path);
  std::filesystem::remove(path);
  EXPECT_EQ(file.text(), "abc");
  EXPECT_THROW(map_file(path), InvalidModel);
}

TEST(MappedFile, RefusesADirectory) { EXPECT_THROW(map_file(testing::TempDir()), InvalidModel); }

}  // namespace
}  // namespace tenfold
