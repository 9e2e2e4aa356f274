# Tenfold from C++ and from C, after `cmake --install`.
cmake_minimum_required(VERSION 3.25)
project(tenfold_examples LANGUAGES C CXX)

find_package(tenfold REQUIRED)

add_executable(row_norms row_norms.cpp)
target_link_libraries(row_norms PRIVATE tenfold::compiler)

add_executable(kernels kernels.cpp)
target_link_libraries(kernels PRIVATE tenfold::compiler)

add_executable(serve serve.c)
target_link_libraries(serve PRIVATE tenfold::runtime)
