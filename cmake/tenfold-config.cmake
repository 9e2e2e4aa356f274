# What find_package(tenfold) reads. With `COMPONENTS runtime` it needs no other package, and works in a C project.
include(${CMAKE_CURRENT_LIST_DIR}/runtime.cmake)

if(NOT tenfold_FIND_COMPONENTS STREQUAL "runtime")
  include(CMakeFindDependencyMacro)
  find_dependency(fmt)
  include(${CMAKE_CURRENT_LIST_DIR}/compiler.cmake)
endif()
