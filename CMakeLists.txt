# Builds the `_perfctr` folder of the wheel. Run it through pip, which supplies NVIDIA's headers.
cmake_minimum_required(VERSION 3.18)
project(perfctr VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES C)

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
add_library(perfctr SHARED ${sources})
set_target_properties(perfctr PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_compile_definitions(perfctr PRIVATE _GNU_SOURCE)
target_compile_options(perfctr PRIVATE -Wall -Wextra -Wshadow)
if("$ENV{PERFCTR_WERROR}") # for CI. A user's newer compiler may have new warnings
  target_compile_options(perfctr PRIVATE -Werror)
endif()
target_include_directories(perfctr PRIVATE csrc csrc/include INTERFACE $<INSTALL_INTERFACE:include>)
target_include_directories(perfctr SYSTEM PRIVATE ${NVIDIA_HEADERS} csrc/shim)
target_link_libraries(perfctr PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
# nodelete: a thread, exit handlers and CUPTI all keep pointers into the library.
target_link_options(perfctr PRIVATE -Wl,-z,nodelete -Wl,-z,defs -Wl,-Bsymbolic)
target_compile_definitions(perfctr INTERFACE PERFCTR)

write_basic_package_version_file(perfctr-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS perfctr EXPORT perfctr LIBRARY DESTINATION lib)
install(EXPORT perfctr NAMESPACE perfctr:: FILE perfctr-config.cmake DESTINATION lib/cmake/perfctr)
install(FILES "${PROJECT_BINARY_DIR}/perfctr-config-version.cmake" DESTINATION lib/cmake/perfctr)
install(DIRECTORY csrc/include groups DESTINATION .)
install(DIRECTORY "${PROJECT_BINARY_DIR}/python/" DESTINATION .)
