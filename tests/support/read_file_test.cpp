#include "support/read_file.h"

#include <gtest/gtest.h>
#include <tenfold/error.h>

#include <filesystem>
#include <fstream>

namespace tenfold {
namespace {

TEST(ReadFile, DoesNotFollowTheFile) {
  const std::string path = testing::TempDir() + "tenfold_read_file";
  std::ofstream(path) << "abcd";
  const FileContents file = read_file(path);
  EXPECT_EQ(read_file(path, 1, 2).text(), "bc");
  EXPECT_EQ(read_file(path, 9, 2).text(), "");
  std::ofstream(path) << "x";
  const FileContents mapping = map_file(path);
  std::filesystem::remove(path);
  EXPECT_EQ(file.text(), "abcd");
  EXPECT_EQ(mapping.text(), "x");
  EXPECT_THROW(read_file(path), InvalidModel);
}

TEST(ReadFile, RefusesADirectory) { EXPECT_THROW(read_file(testing::TempDir()), InvalidModel); }

}  // namespace
}  // namespace tenfold
