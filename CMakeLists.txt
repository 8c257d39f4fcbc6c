# Builds the `_perfctr` folder of the wheel. Run it through pip, which supplies NVIDIA's headers.
cmake_minimum_required(VERSION 3.18)
project(perfctr VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES C)

include(CheckIPOSupported)
include(CMakePackageConfigHelpers)
find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)

execute_process(
  COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/csrc/prepare.py"
    "${PROJECT_BINARY_DIR}/python" "${CMAKE_C_COMPILER}"
  OUTPUT_VARIABLE NVIDIA_HEADERS OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "csrc/prepare.py failed. Build with `pip install .`")
endif()

file(GLOB sources CONFIGURE_DEPENDS csrc/*/*.c)
file(GLOB mpi_sources CONFIGURE_DEPENDS csrc/mpi/*.c)
list(REMOVE_ITEM sources ${mpi_sources})
add_custom_command(OUTPUT wrappers.c DEPENDS csrc/mpi/wrappers.py csrc/mpi/functions.txt
  COMMAND Python::Interpreter "${PROJECT_SOURCE_DIR}/csrc/mpi/wrappers.py" wrappers.c)
add_library(perfctr SHARED ${sources})
add_library(perfctr_mpi SHARED ${mpi_sources} wrappers.c csrc/base/table.c)
foreach(library perfctr perfctr_mpi)
  set_target_properties(${library} PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
  target_compile_definitions(${library} PRIVATE _GNU_SOURCE)
  target_compile_options(${library} PRIVATE -Wall -Wextra -Wshadow)
  if("$ENV{PERFCTR_WERROR}") # for CI. A user's newer compiler may have new warnings
    target_compile_options(${library} PRIVATE -Werror)
  endif()
  target_include_directories(${library} PRIVATE csrc csrc/include)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
  target_link_options(${library} PRIVATE -Wl,-z,defs -Wl,-Bsymbolic)
endforeach()
target_link_libraries(perfctr_mpi PRIVATE perfctr)
set_target_properties(perfctr_mpi PROPERTIES INSTALL_RPATH "$ORIGIN")
target_include_directories(perfctr INTERFACE $<INSTALL_INTERFACE:include>)
target_include_directories(perfctr SYSTEM PRIVATE ${NVIDIA_HEADERS} csrc/shim)
# The callback of each launch passes through a dozen files. Inlining saves a seventh of its work.
check_ipo_supported(RESULT inlines_across_files)
set_target_properties(perfctr PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${inlines_across_files})
# nodelete: a thread, exit handlers and CUPTI all keep pointers into the library.
target_link_options(perfctr PRIVATE -Wl,-z,nodelete)
target_compile_definitions(perfctr INTERFACE PERFCTR)

write_basic_package_version_file(perfctr-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS perfctr EXPORT perfctr LIBRARY DESTINATION lib)
install(TARGETS perfctr_mpi LIBRARY DESTINATION lib)
install(EXPORT perfctr NAMESPACE perfctr:: FILE perfctr-config.cmake DESTINATION lib/cmake/perfctr)
install(FILES "${PROJECT_BINARY_DIR}/perfctr-config-version.cmake" DESTINATION lib/cmake/perfctr)
install(DIRECTORY csrc/include groups DESTINATION .)
install(DIRECTORY "${PROJECT_BINARY_DIR}/python/" DESTINATION .)
