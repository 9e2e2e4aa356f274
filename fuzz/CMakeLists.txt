# Builds with sanitizers, apart from the main one: `make fuzz` and `make sanitize`. They need clang.
cmake_minimum_required(VERSION 3.25)
project(tenfold_sanitized LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)
include_directories(${root}/include ${root}/src ${root}/tests)
add_link_options(-fuse-ld=lld)

find_package(fmt REQUIRED)
find_package(GTest REQUIRED)
include(${root}/cmake/llvm.cmake)

function(sources_in result)
  list(TRANSFORM ARGN PREPEND ${root}/)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

add_executable(pool_tests ${root}/src/runtime/pool.cpp ${root}/src/runtime/cpu.cpp ${root}/src/runtime/affinity.cpp
                          ${root}/src/support/fork.cpp ${root}/tests/runtime/pool_test.cpp)
target_compile_options(pool_tests PRIVATE -O1 -fsanitize=thread)
target_link_options(pool_tests PRIVATE -fsanitize=thread)
target_link_libraries(pool_tests PRIVATE GTest::gtest_main)

# All that reading a file needs. It is not optimized, since building takes longer than the short runs do.
sources_in(front src/support src/runtime src/target src/expr src/loops src/graph src/ops src/onnx)
add_library(front OBJECT ${front} ${root}/src/cli/npy.cpp)
target_compile_options(front PUBLIC -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=function
                                    -fno-sanitize-recover=all)
target_link_options(front PUBLIC -fsanitize=address,undefined)
target_link_libraries(front PUBLIC fmt::fmt)
target_precompile_headers(front PRIVATE <algorithm> <filesystem> <functional> <map> <memory> <optional> <set> <span>
                          <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/ranges.h>)

add_executable(fuzz_readers readers.cpp)
target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz_readers PRIVATE front)

sources_in(rest src/optimize src/schedule src/plan src/lower src/codegen src/driver tests)
add_executable(all_tests ${rest})
target_include_directories(all_tests SYSTEM PRIVATE ${llvm_include_dir})
target_precompile_headers(all_tests REUSE_FROM front)
target_link_libraries(all_tests PRIVATE front GTest::gtest_main ${llvm_libraries})
