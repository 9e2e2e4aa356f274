# Finds LLVM 22 and lld as static libraries, and sets llvm_include_dir and llvm_libraries.
# LLVM's own CMake package would link lld against the shared LLVM, whose symbols can't be hidden.
find_program(LLVM_CONFIG llvm-config-22 REQUIRED)

function(llvm_config result)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${result} ${output} PARENT_SCOPE)
endfunction()

llvm_config(llvm_include_dir --includedir)
llvm_config(llvm_library_dir --libdir)
# Tenfold uses the X86 and AArch64 back ends, but lld refers to all of them.
llvm_config(llvm_archives --link-static --libfiles passes lto dtlto option all-targets)
set(llvm_libraries ${llvm_library_dir}/liblldELF.a ${llvm_library_dir}/liblldCommon.a ${llvm_archives} z zstd)
