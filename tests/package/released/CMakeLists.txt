# Builds the last release's programs and tests against today's headers. released.sh gives it these:
#   OLD       the release's files, with the changes of excused.txt
#   FIRST     the first release's files
#   PROGRAMS  a source file that holds all of the release's programs
#   ENGINE    today's compiled engine
cmake_minimum_required(VERSION 3.21)
project(released CXX)
cmake_path(SET today NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../../..")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_package(Catch2 REQUIRED)
find_package(TBB REQUIRED)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_library(STB_LIBRARY stb REQUIRED)
link_libraries(fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

foreach(release IN ITEMS FIRST OLD)
  add_executable(save_${release} ../saved_files.cpp)
  target_include_directories(save_${release} PRIVATE "${${release}}/include")
endforeach()

# The release compiled with these warnings, so a user who did the same must still be able to.
add_library(header_only_mode INTERFACE)
target_compile_options(header_only_mode INTERFACE -Wall -Wextra -Wconversion -Werror)
target_include_directories(header_only_mode INTERFACE "${today}/include" "${OLD}/examples" "${OLD}/tests")
add_library(compiled_mode INTERFACE)
target_compile_definitions(compiled_mode INTERFACE WEFT_COMPILED)
target_link_libraries(compiled_mode INTERFACE header_only_mode "${ENGINE}")

add_library(harness INTERFACE)
target_compile_definitions(harness INTERFACE WEFT_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
target_link_libraries(harness INTERFACE Catch2::Catch2 TBB::tbb)
file(GLOB pages "${OLD}/README.md" "${OLD}/docs/*.md")
add_custom_command(OUTPUT manual_test.cpp VERBATIM DEPENDS ${pages}
  COMMAND "${CMAKE_COMMAND}" "-DPAGES=${pages}" -DOUTPUT=manual_test.cpp -P "${OLD}/tests/docs/extract.cmake")

# The files of a group share many templates, and no names of their own.
set(tests)
function(add_tests group)
  list(TRANSFORM ARGN PREPEND "${OLD}/tests/")
  file(GLOB files ${ARGN})
  set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${group})
  set(tests ${tests} ${files} PARENT_SCOPE)
endfunction()
add_tests(main support/main.cpp)
add_tests(engine engine/*_test.cpp kernels/*_test.cpp process/*_test.cpp strain/strain_test.cpp
  interop/dlpack_test.cpp interop/npz_test.cpp interop/tbb_test.cpp)
add_tests(language language/*_test.cpp accuracy/*_test.cpp)
add_tests(derivatives derivatives/*_test.cpp distribution/group_test.cpp)
list(APPEND tests "${CMAKE_CURRENT_BINARY_DIR}/manual_test.cpp")
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/manual_test.cpp" PROPERTIES UNITY_GROUP derivatives)
find_path(THRUST thrust/device_vector.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include include/cccl)
if(THRUST)
  target_include_directories(harness SYSTEM INTERFACE "${THRUST}" "${THRUST}/..")
  target_compile_definitions(harness INTERFACE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  list(APPEND tests "${OLD}/tests/interop/cccl_test.cpp")
else()
  message(WARNING "There is no CUDA toolkit, so the release's tests of Thrust are skipped.")
endif()

foreach(mode IN ITEMS compiled header_only)
  add_executable(${mode}_programs "${PROGRAMS}")
  target_link_libraries(${mode}_programs PRIVATE ${mode}_mode "${STB_LIBRARY}" MPI::MPI_CXX)
  add_executable(${mode}_tests ${tests})
  target_link_libraries(${mode}_tests PRIVATE ${mode}_mode harness)
  set_target_properties(${mode}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP OUTPUT_NAME tests)
  set_target_properties(${mode}_programs PROPERTIES OUTPUT_NAME programs)
  set_target_properties(${mode}_programs ${mode}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${mode})
endforeach()
