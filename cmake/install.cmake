# `cmake --install`: the program, and the targets tenfold::runtime and tenfold::compiler for find_package(tenfold).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenfold)
write_basic_package_version_file(tenfold-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/tenfold-config.cmake ${PROJECT_BINARY_DIR}/tenfold-config-version.cmake
        DESTINATION ${package_folder})

install(TARGETS runtime EXPORT runtime INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT runtime NAMESPACE tenfold:: DESTINATION ${package_folder})
install(DIRECTORY include/ TYPE INCLUDE)

if(TENFOLD_COMPILER)
  # The compiler's headers include each other by folder, so they get an include path of their own.
  set(compiler_headers ${CMAKE_INSTALL_INCLUDEDIR}/tenfold/compiler)
  set_target_properties(compiler PROPERTIES INSTALL_RPATH $ORIGIN)
  set_target_properties(cli PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
  install(TARGETS cli)
  install(TARGETS compiler EXPORT compiler INCLUDES DESTINATION ${compiler_headers})
  install(EXPORT compiler NAMESPACE tenfold:: DESTINATION ${package_folder})
  install(DIRECTORY src/ DESTINATION ${compiler_headers} FILES_MATCHING PATTERN *.h PATTERN cli EXCLUDE)
endif()
