# The Python package. It is assembled in the build folder too, so that it imports from there with no install.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tenfold)
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} tenfold/*.py tenfold/py.typed)
foreach(file IN LISTS package_files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()

# PyTorch finds its back end by an entry point, which a wheel gets from pyproject.toml.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/tenfold_checkout-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: tenfold-checkout\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\ntenfold = tenfold.pytorch.backend:backend\n")

add_library(python_common OBJECT bindings/arrays.cpp bindings/gil.cpp)
add_custom_target(python)

set(libraries runtime)
if(TENFOLD_COMPILER)
  list(APPEND libraries compiler)
  set(installed cli)
  add_dependencies(python cli)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/tenfold ${package}/tenfold SYMBOLIC)
endif()

# One extension for each library, so that loading an artifact never loads LLVM.
foreach(library IN LISTS libraries)
  file(GLOB sources CONFIGURE_DEPENDS bindings/${library}/*.cpp)
  nanobind_add_module(_${library} NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tenfold ${sources})
  target_include_directories(_${library} PRIVATE .)
  target_link_libraries(_${library} PRIVATE ${library} python_common)
  set_target_properties(_${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  nanobind_add_stub(${library}_stub MODULE tenfold._${library} OUTPUT ${package}/_${library}.pyi
                    PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR}
                    DEPENDS _runtime _${library})
  add_dependencies(python ${library}_stub)
  list(APPEND installed ${library} _${library})
  list(APPEND stubs ${package}/_${library}.pyi)
endforeach()

set_target_properties(python_common PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(python_common PRIVATE .)
target_compile_definitions(python_common PRIVATE NB_DOMAIN=tenfold)
target_link_libraries(python_common PRIVATE nanobind-static Python::NumPy)

if(SKBUILD)
  set_target_properties(${installed} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ${installed} DESTINATION tenfold)
  install(FILES ${stubs} DESTINATION tenfold)
  if(TENFOLD_COMPILER)  # Of the libraries that it needs, this is the one that a bare system lacks.
    install(FILES $<TARGET_FILE:fmt::fmt> RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt> DESTINATION tenfold)
  endif()
endif()
