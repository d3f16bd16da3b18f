find_package(Catch2 REQUIRED)

# The simulator and the reference are interpreters, and too slow unoptimised.
if(NOT CMAKE_BUILD_TYPE)
  target_compile_options(weft_compiled PRIVATE -O1)
endif()

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE .)
target_compile_definitions(test_support INTERFACE WEFT_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
target_compile_options(test_support INTERFACE ${WEFT_WARNINGS})
target_link_libraries(test_support INTERFACE weft::compiled Catch2::Catch2)
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC test_support)

# One suite, run once for each device.
file(GLOB suite_sources CONFIGURE_DEPENDS language/*_test.cpp engine/*_test.cpp kernels/*_test.cpp)
add_executable(weft_tests ${suite_sources})
target_link_libraries(weft_tests PRIVATE test_main)
target_precompile_headers(weft_tests PRIVATE support/test.hpp)

add_subdirectory(driver_double)

add_executable(probe process/probe.cpp)
target_link_libraries(probe PRIVATE test_support)
add_executable(process_tests process/process_test.cpp)
target_link_libraries(process_tests PRIVATE test_main)
add_executable(driver_tests cuda/failure_test.cpp)
target_link_libraries(driver_tests PRIVATE test_main)
target_precompile_headers(driver_tests REUSE_FROM weft_tests)
set(pages "${PROJECT_SOURCE_DIR}/docs/language.md" "${PROJECT_SOURCE_DIR}/docs/scalars.md")
add_custom_command(OUTPUT manual_test.cpp DEPENDS ${pages} docs/extract.cmake VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DPAGES=${pages}" -DOUTPUT=manual_test.cpp -P "${CMAKE_CURRENT_SOURCE_DIR}/docs/extract.cmake")
add_executable(manual_tests manual_test.cpp)
target_link_libraries(manual_tests PRIVATE test_main)
target_precompile_headers(manual_tests REUSE_FROM weft_tests)
add_executable(nvrtc_check cuda/nvrtc_check.cpp)
target_link_libraries(nvrtc_check PRIVATE test_support)

add_executable(weft_fuzz fuzz/fuzz.cpp)
target_link_libraries(weft_fuzz PRIVATE weft::compiled)
target_compile_options(weft_fuzz PRIVATE ${WEFT_WARNINGS})

# weft_test(NAME COMMAND ... [ENVIRONMENT ...] [LABEL ...] [COST seconds]). Status 77 is a skip.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL;COST" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200 LABELS "${test_LABEL}" COST "0${test_COST}"
    ENVIRONMENT "WEFT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache;${test_ENVIRONMENT}")
endfunction()

set(on_double WEFT_DEVICE=cuda WEFT_CUDA_DRIVER=$<TARGET_FILE:driver_double> WEFT_NVRTC=$<TARGET_FILE:driver_double>
  WEFT_CUBLAS=$<TARGET_FILE:driver_double>)
set(kernels "${CMAKE_CURRENT_BINARY_DIR}/kernels")

foreach(device IN ITEMS cuda cpu simulator reference)
  weft_test(suite_on_${device} COMMAND weft_tests ENVIRONMENT WEFT_DEVICE=${device} COST 50)
endforeach()

foreach(seed RANGE 2 4)
  weft_test(suite_on_simulator_${seed} LABEL slow COMMAND weft_tests ENVIRONMENT WEFT_DEVICE=simulator:${seed})
endforeach()

# The double keeps every kernel of the suite for the real NVRTC. A cache would hide them from it.
weft_test(suite_on_driver_double COST 100 ENVIRONMENT ${on_double} DOUBLE_SOURCES=${kernels} WEFT_CACHE_DIR=/dev/null
  COMMAND bash -c "rm -rf \"$DOUBLE_SOURCES\" && mkdir \"$DOUBLE_SOURCES\" && exec \"$0\"" $<TARGET_FILE:weft_tests>)
weft_test(nvrtc_compiles_every_kernel COMMAND nvrtc_check "${kernels}" COST 90)
set_tests_properties(suite_on_driver_double PROPERTIES FIXTURES_SETUP kernels)
set_tests_properties(nvrtc_compiles_every_kernel PROPERTIES FIXTURES_REQUIRED kernels)

weft_test(counted_traffic COMMAND weft_tests [counted] ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(random_programs_on_simulator COMMAND weft_fuzz 300 ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(random_programs_on_cpu LABEL slow COMMAND weft_fuzz 20 ENVIRONMENT WEFT_DEVICE=cpu)
weft_test(random_programs_on_driver_double LABEL slow COMMAND weft_fuzz 10 20 ENVIRONMENT ${on_double})
weft_test(driver_failures COMMAND driver_tests ENVIRONMENT ${on_double})
weft_test(manual COMMAND manual_tests ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(processes COMMAND process_tests ENVIRONMENT WEFT_DEVICE=reference)

find_path(WEFT_CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(WEFT_CUDA_HEADERS)
  add_executable(abi_check cuda/abi_check.cpp)
  target_include_directories(abi_check SYSTEM PRIVATE "${WEFT_CUDA_HEADERS}")
  target_link_libraries(abi_check PRIVATE weft::weft)
  weft_test(cuda_declarations COMMAND abi_check)
else()
  weft_test(cuda_declarations COMMAND bash -c "echo no cuda.h and nvrtc.h && test -z \"$WEFT_REQUIRE_TOOLKIT\" && exit 77")
endif()

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
weft_test(compile_errors COST 40 COMMAND "${here}/compile_errors/run.sh" "${CMAKE_CURRENT_BINARY_DIR}/compile_errors"
  "${CMAKE_CXX_COMPILER}" "-I${PROJECT_SOURCE_DIR}/include" "-I$<JOIN:$<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>,;-I>")
find_program(WEFT_CLANG clang++)
weft_test(typestate_warnings COMMAND "${here}/compile_errors/typestate.sh" "${WEFT_CLANG}" "-I${PROJECT_SOURCE_DIR}/include")
weft_test(layers COMMAND "${here}/package/layers.sh")

find_package(TBB QUIET)
if(TBB_FOUND)
  add_executable(tbb_tests interop/tbb_test.cpp)
  target_link_libraries(tbb_tests PRIVATE test_main TBB::tbb)
  weft_test(tbb_scheduler COMMAND tbb_tests ENVIRONMENT WEFT_DEVICE=simulator)
else()
  weft_test(tbb_scheduler COMMAND bash -c "echo no oneTBB && exit 77")
endif()

# Slow, and left to `./dev test all`.
weft_test(sizes_past_32_bits LABEL slow COMMAND weft_tests [large] ENVIRONMENT WEFT_DEVICE=cpu)
weft_test(thread_sanitizer LABEL slow COST 80 COMMAND "${here}/threads/run.sh" "${CMAKE_CXX_COMPILER}" "${CMAKE_CURRENT_BINARY_DIR}")
weft_test(headers_stand_alone LABEL slow COMMAND "${here}/package/headers.sh" "${CMAKE_CXX_COMPILER}")
weft_test(package_plain LABEL slow COMMAND "${here}/package/run.sh" plain weft "${CMAKE_CXX_COMPILER}")
foreach(how IN ITEMS find_package add_subdirectory FetchContent)
  foreach(target IN ITEMS weft compiled)
    weft_test(package_${how}_${target} LABEL slow COMMAND "${here}/package/run.sh" ${how} ${target} "${CMAKE_CXX_COMPILER}")
  endforeach()
endforeach()
