cmake_minimum_required(VERSION 3.25)
project(tenfold VERSION 0.1.0 LANGUAGES CXX)

option(TENFOLD_COMPILER "Build the compiler and the program. The runtime alone needs no other package" ON)
option(TENFOLD_TESTS "Build the C++ tests" ON)
option(TENFOLD_PYTHON "Build the Python package, for the interpreter in Python_EXECUTABLE" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
# Without a timestamp in the precompiled header, ccache can reuse what was built with it.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
include_directories(include src)

find_package(Threads REQUIRED)

# A shared library that exports Tenfold's own names and nothing else.
function(add_tenfold_library name file_name)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file_name} LINK_DEPENDS ${exports})
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports},--gc-sections,-z,defs)
  target_link_options(${name} PRIVATE LINKER:--build-id)  # It is part of the compile cache's key.
endfunction()

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS src/support/*.cpp src/runtime/*.cpp)
add_tenfold_library(runtime tenfold_runtime ${runtime_sources})
target_link_libraries(runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(runtime PRIVATE LINKER:-z,nodelete)  # The pool's threads never end.

if(TENFOLD_COMPILER)
  include(cmake/compiler.cmake)
endif()

if(TENFOLD_PYTHON)
  add_subdirectory(python)
endif()

# A wheel has its own layout, in python/CMakeLists.txt.
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(TENFOLD_COMPILER AND TENFOLD_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/*.cpp)
  add_executable(tenfold_tests ${test_sources})
  target_include_directories(tenfold_tests PRIVATE tests)
  target_link_libraries(tenfold_tests PRIVATE compiler GTest::gtest_main)
  target_precompile_headers(tenfold_tests PRIVATE ${common_headers} <gtest/gtest.h>)
endif()
