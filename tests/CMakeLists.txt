find_package(Catch2 REQUIRED)

# The simulator and the reference are interpreters, and too slow unoptimised.
option(WEFT_SANITIZED "Build the engine as strain/sanitizers.sh needs it" OFF)
if(WEFT_SANITIZED)
  # The engine has every check.
  target_compile_options(weft_compiled PRIVATE -Og -fsanitize=undefined --param=asan-instrumentation-with-call-threshold=7000)
elseif(NOT CMAKE_BUILD_TYPE)
  target_compile_options(weft_compiled PRIVATE -O1)
endif()
# The tests spend most of their time in the two interpreters.
set(parts "${PROJECT_BINARY_DIR}/weft_engine")
set_source_files_properties("${parts}/weft_kernel_simulate_machine_ipp.cpp" "${parts}/weft_backends_reference_device_ipp.cpp"
  TARGET_DIRECTORY weft_compiled PROPERTIES COMPILE_OPTIONS -O2)
# The engine is linked first, so that its optimised copy of each inline function is the one that runs.
target_link_options(weft_compiled INTERFACE "LINKER:--whole-archive,$<TARGET_FILE:weft_compiled>,--no-whole-archive")

add_library(test_harness INTERFACE)
target_include_directories(test_harness INTERFACE .)
target_compile_definitions(test_harness INTERFACE WEFT_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
target_link_libraries(test_harness INTERFACE Catch2::Catch2)

add_library(test_support INTERFACE)
target_compile_options(test_support INTERFACE ${WEFT_WARNINGS})
target_link_libraries(test_support INTERFACE weft::compiled test_harness)
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)

add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC test_support)

# One suite, run once for each device.
file(GLOB suite_sources CONFIGURE_DEPENDS language/*_test.cpp engine/*_test.cpp kernels/*_test.cpp)
add_executable(weft_tests ${suite_sources})
target_link_libraries(weft_tests PRIVATE test_main)
target_precompile_headers(weft_tests PRIVATE support/test.hpp)
set_target_properties(weft_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)  # the files share many templates

add_dependencies(weft_tests driver_double old_driver)

file(GLOB derivative_sources CONFIGURE_DEPENDS derivatives/*_test.cpp)
add_executable(derivative_tests ${derivative_sources})
target_link_libraries(derivative_tests PRIVATE test_main)
target_precompile_headers(derivative_tests REUSE_FROM weft_tests)
set_target_properties(derivative_tests PROPERTIES UNITY_BUILD ON)

file(GLOB linalg_sources CONFIGURE_DEPENDS linalg/*_test.cpp)
add_executable(linalg_tests ${linalg_sources})
target_link_libraries(linalg_tests PRIVATE test_main)
target_precompile_headers(linalg_tests REUSE_FROM weft_tests)
set_target_properties(linalg_tests PROPERTIES UNITY_BUILD ON)

add_executable(probe process/probe.cpp)
target_link_libraries(probe PRIVATE test_support)
add_executable(process_tests process/process_test.cpp)
target_link_libraries(process_tests PRIVATE test_main)
add_executable(driver_tests cuda/failure_test.cpp cuda/queueing_test.cpp)
set_target_properties(driver_tests PROPERTIES UNITY_BUILD ON)
target_link_libraries(driver_tests PRIVATE test_main)
target_precompile_headers(driver_tests REUSE_FROM weft_tests)
add_executable(foreign_tests cuda/foreign_test.cpp)
target_link_libraries(foreign_tests PRIVATE test_main)
target_precompile_headers(foreign_tests REUSE_FROM weft_tests)
file(GLOB internal_sources CONFIGURE_DEPENDS internals/*_test.cpp)
add_executable(internal_tests ${internal_sources})
target_link_libraries(internal_tests PRIVATE test_main)
target_precompile_headers(internal_tests REUSE_FROM weft_tests)
set_target_properties(internal_tests PROPERTIES UNITY_BUILD ON)
file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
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
foreach(fuzzer IN ITEMS derivatives pipelines spellings)
  add_executable(weft_fuzz_${fuzzer} EXCLUDE_FROM_ALL fuzz/${fuzzer}.cpp)
  target_link_libraries(weft_fuzz_${fuzzer} PRIVATE weft::compiled)
  target_compile_options(weft_fuzz_${fuzzer} PRIVATE ${WEFT_WARNINGS})
endforeach()

# weft_test(NAME COMMAND ... [ENVIRONMENT ...] [LABEL ...] [COST seconds]). Status 77 is a skip, and the label
# `slow` leaves a test to `./dev test all`.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "LABEL;COST" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 3600 LABELS "${test_LABEL}" COST "0${test_COST}"
    ENVIRONMENT "WEFT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache;${test_ENVIRONMENT}")
endfunction()

set(on_double WEFT_DEVICE=cuda WEFT_CUDA_DRIVER=$<TARGET_FILE:driver_double> WEFT_NVRTC=$<TARGET_FILE:driver_double>
  WEFT_CUBLAS=$<TARGET_FILE:driver_double> WEFT_CUFFT=$<TARGET_FILE:driver_double> WEFT_CUSOLVER=$<TARGET_FILE:driver_double>)
set(kernels "${CMAKE_CURRENT_BINARY_DIR}/kernels")

foreach(device IN ITEMS cuda cpu simulator reference)
  weft_test(suite_on_${device} COMMAND weft_tests ENVIRONMENT WEFT_DEVICE=${device} COST 50)
endforeach()

# The sanitizers' run has the seed 2.
weft_test(suite_on_simulator_3 LABEL slow COMMAND weft_tests ENVIRONMENT WEFT_DEVICE=simulator:3)

# The double keeps every kernel of the suite for the real NVRTC. A cache would hide them from it.
weft_test(suite_on_driver_double LABEL slow COST 100 ENVIRONMENT ${on_double} DOUBLE_SOURCES=${kernels} WEFT_CACHE_DIR=/dev/null
  COMMAND bash -c "rm -rf \"$DOUBLE_SOURCES\" && mkdir \"$DOUBLE_SOURCES\" && exec \"$0\"" $<TARGET_FILE:weft_tests>)
weft_test(nvrtc_compiles_the_workloads COMMAND nvrtc_check)
weft_test(nvrtc_compiles_every_kernel LABEL slow COMMAND nvrtc_check "${kernels}" COST 90)
set_tests_properties(suite_on_driver_double PROPERTIES FIXTURES_SETUP kernels)
set_tests_properties(nvrtc_compiles_every_kernel PROPERTIES FIXTURES_REQUIRED kernels)

weft_test(internals COMMAND internal_tests ENVIRONMENT WEFT_DEVICE=reference COST 20)
weft_test(suite_on_wide_simulator LABEL slow COMMAND weft_tests
  ENVIRONMENT WEFT_DEVICE=simulator:4 WEFT_SIMULATOR_MULTIPROCESSORS=132)
find_library(WEFT_FFTW fftw3)
find_library(WEFT_FFTWF fftw3f)
if(WEFT_FFTW AND WEFT_FFTWF)
  weft_test(cpu_with_fftw LABEL slow COMMAND weft_tests [libraries]
    ENVIRONMENT WEFT_DEVICE=cpu WEFT_FFTW=${WEFT_FFTW} WEFT_FFTWF=${WEFT_FFTWF})
endif()
weft_test(gpu_without_libraries COMMAND weft_tests [libraries] ENVIRONMENT ${on_double} WEFT_CUBLAS=none WEFT_CUFFT=none)
weft_test(counted_traffic LABEL slow COMMAND weft_tests [counted] ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(random_programs_on_simulator COMMAND weft_fuzz 300 ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(random_programs_on_cpu LABEL slow COMMAND weft_fuzz 80 ENVIRONMENT WEFT_DEVICE=cpu)
weft_test(random_spellings_on_simulator LABEL slow COMMAND weft_fuzz_spellings 500 ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(random_pipelines_on_simulator LABEL slow COMMAND weft_fuzz_pipelines 100 1000 ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(random_spellings_on_cpu LABEL slow COMMAND weft_fuzz_spellings 40 1000 ENVIRONMENT WEFT_DEVICE=cpu)
weft_test(random_programs_on_driver_double LABEL slow COMMAND weft_fuzz 10 20 ENVIRONMENT ${on_double})
foreach(device IN ITEMS cuda simulator reference)
  weft_test(derivatives_on_${device} COMMAND derivative_tests ENVIRONMENT WEFT_DEVICE=${device} COST 20)
endforeach()
foreach(device IN ITEMS cuda simulator reference)
  weft_test(linalg_on_${device} COMMAND linalg_tests ENVIRONMENT WEFT_DEVICE=${device})
endforeach()
weft_test(linalg_on_cpu LABEL slow COMMAND linalg_tests ENVIRONMENT WEFT_DEVICE=cpu COST 40)
weft_test(linalg_without_lapack LABEL slow COMMAND linalg_tests *panels* ENVIRONMENT WEFT_DEVICE=cpu WEFT_LAPACK=none)
weft_test(linalg_on_driver_double LABEL slow COMMAND linalg_tests [solvers] ENVIRONMENT ${on_double} COST 30)
weft_test(linalg_on_group LABEL slow COMMAND linalg_tests ~factorisations* ENVIRONMENT WEFT_DEVICE=reference TEST_GROUP=3)
weft_test(derivatives_on_cpu LABEL slow COMMAND derivative_tests ENVIRONMENT WEFT_DEVICE=cpu COST 80)
weft_test(random_derivatives_on_simulator LABEL slow COMMAND weft_fuzz_derivatives 150 ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(driver_failures COMMAND driver_tests ENVIRONMENT ${on_double})
weft_test(foreign_code_on_driver_double COMMAND foreign_tests ENVIRONMENT ${on_double})
weft_test(foreign_code_on_cuda COMMAND foreign_tests ENVIRONMENT WEFT_DEVICE=cuda)
weft_test(manual COMMAND manual_tests ENVIRONMENT WEFT_DEVICE=simulator)
weft_test(processes COMMAND process_tests ENVIRONMENT WEFT_DEVICE=reference)

weft_test(unopened_devices_fail COMMAND bash -c "for settings; do env $settings \"$0\"; (($? == 1)) || exit 1; done"
  $<TARGET_FILE:process_tests> "WEFT_DEVICE=cpu WEFT_CXX=/missing" "WEFT_DEVICE=cuda WEFT_CUDA_DRIVER=/missing")

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
get_target_property(libraries fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
get_target_property(catch Catch2::Catch2 INTERFACE_INCLUDE_DIRECTORIES)
set(includes "${PROJECT_SOURCE_DIR}/include" ${libraries} ${catch})
list(TRANSFORM includes PREPEND -I)
weft_test(compile_errors LABEL slow COST 90 COMMAND "${here}/compile_errors/run.sh" "${CMAKE_CURRENT_BINARY_DIR}/compile_errors"
  "${CMAKE_CXX_COMPILER}" ${includes})
find_program(WEFT_CLANG clang++)
weft_test(typestate_warnings COMMAND "${here}/compile_errors/typestate.sh" "${WEFT_CLANG}" ${includes})
weft_test(parts_build_alone LABEL slow COST 60 COMMAND "${here}/package/parts.sh" "${CMAKE_CXX_COMPILER}" ${includes})

# The CPU's vectors. A width that the processor lacks runs in the compiler's generic form.
add_executable(vector_tests EXCLUDE_FROM_ALL vectors/loops_test.cpp vectors/narrowing_test.cpp vectors/primitives_test.cpp)
target_link_libraries(vector_tests PRIVATE test_main)
target_precompile_headers(vector_tests REUSE_FROM weft_tests)
foreach(bytes IN ITEMS 16 32 64)
  weft_test(vectors_of_${bytes}_bytes LABEL slow COMMAND vector_tests ENVIRONMENT WEFT_DEVICE=cpu WEFT_VECTOR_BYTES=${bytes})
endforeach()
weft_test(vectors_by_clang LABEL slow COMMAND vector_tests ENVIRONMENT WEFT_DEVICE=cpu WEFT_CXX=${WEFT_CLANG})
weft_test(vectors_for_other_processors LABEL slow COMMAND "${here}/vectors/other_processors.sh" $<TARGET_FILE:vector_tests>)

weft_test(layers COMMAND "${here}/package/layers.sh")

weft_test(manual_has_every_name COMMAND "${here}/docs/names.sh" "${WEFT_CLANG}" ${includes})

# weft_skip(NAME REASON) is a test whose needs are missing, which WEFT_REQUIRE_TOOLKIT makes a failure.
function(weft_skip name reason)
  weft_test(${name} COMMAND bash -c "echo ${reason} && test -z \"$WEFT_REQUIRE_TOOLKIT\" && exit 77")
endfunction()

function(weft_test_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_main ${ARGN})
endfunction()

add_custom_target(bundled_tests DEPENDS weft_tests weft_fuzz foreign_tests)

find_package(TBB QUIET)
if(TBB_FOUND)
  weft_test_program(tbb_tests interop/tbb_test.cpp TBB::tbb)
  weft_test(tbb_scheduler COMMAND tbb_tests ENVIRONMENT WEFT_DEVICE=simulator)
else()
  weft_skip(tbb_scheduler "no oneTBB")
endif()

find_path(WEFT_DLPACK dlpack/dlpack.h)
if(WEFT_DLPACK)
  weft_test_program(dlpack_tests interop/dlpack_test.cpp)
  target_include_directories(dlpack_tests SYSTEM PRIVATE "${WEFT_DLPACK}")
  add_dependencies(bundled_tests dlpack_tests)
  weft_test(dlpack_on_cpu COMMAND dlpack_tests ENVIRONMENT WEFT_DEVICE=cpu)
  weft_test(dlpack_on_driver_double COMMAND dlpack_tests ENVIRONMENT ${on_double})
else()
  weft_skip(dlpack "no dlpack.h")
endif()

find_path(WEFT_CCCL thrust/device_vector.h HINTS "${WEFT_CUDA_HEADERS}" PATH_SUFFIXES cccl)
if(WEFT_CUDA_HEADERS AND WEFT_CCCL)
  add_executable(abi_check cuda/abi_check.cpp)
  target_include_directories(abi_check SYSTEM PRIVATE "${WEFT_CUDA_HEADERS}")
  target_link_libraries(abi_check PRIVATE weft::weft)
  weft_test(cuda_declarations COMMAND abi_check)
  weft_test_program(cccl_tests interop/cccl_test.cpp)
  target_include_directories(cccl_tests SYSTEM PRIVATE "${WEFT_CCCL}" "${WEFT_CUDA_HEADERS}")
  target_compile_definitions(cccl_tests PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  weft_test(thrust_and_mdspan COMMAND cccl_tests ENVIRONMENT WEFT_DEVICE=cpu)
  # The same file with Thrust's kernels on the device, for the bundle. nvcc must leave its CUBINs readable for a rehearsal.
  add_custom_command(OUTPUT thrust_tests.o DEPENDS interop/cccl_test.cpp DEPFILE thrust_tests.d VERBATIM
    COMMAND "${WEFT_CUDA_HEADERS}/../bin/nvcc" -std=c++20 -arch=sm_90 --no-compress -w -x cu -c -o thrust_tests.o
      -MD -MF thrust_tests.d -DWEFT_COMPILED -DWEFT_CATCH_MAJOR=${Catch2_VERSION_MAJOR} "-I${here}" ${includes}
      "${here}/interop/cccl_test.cpp")
  find_library(WEFT_CUDART cudart HINTS "${WEFT_CUDA_HEADERS}/.." PATH_SUFFIXES lib64 lib)
  add_executable(thrust_tests EXCLUDE_FROM_ALL thrust_tests.o)
  target_link_libraries(thrust_tests PRIVATE test_main "${WEFT_CUDART}")
  add_dependencies(bundled_tests thrust_tests)
  weft_test(included_by_nvcc LABEL slow COST 60 COMMAND "${WEFT_CUDA_HEADERS}/../bin/nvcc" -std=c++20 --Werror all-warnings -x cu -c -o by_nvcc.o
    -Xcompiler -fsyntax-only -DWEFT_CATCH_MAJOR=${Catch2_VERSION_MAJOR} "-I${here}" ${includes} "${here}/interop/cccl_test.cpp")
else()
  weft_skip(cuda_headers "no CUDA toolkit")
endif()

add_custom_target(slow_tests)

if(TARGET machine_code)
  add_dependencies(slow_tests machine_code disassemble_ahead)
  weft_test(suite_as_machine_code LABEL slow COST 400 COMMAND "${here}/machine_code/suite.sh" "${PROJECT_BINARY_DIR}")
  set_tests_properties(suite_as_machine_code PROPERTIES FIXTURES_REQUIRED kernels)
else()
  weft_skip(suite_as_machine_code "no CUDA toolkit")
endif()

add_executable(precompiled_tests EXCLUDE_FROM_ALL precompiled/precompiled_test.cpp precompiled/programs.cpp)
target_link_libraries(precompiled_tests PRIVATE test_support)
target_sources(precompiled_tests PRIVATE $<TARGET_OBJECTS:test_main>)
add_dependencies(slow_tests precompiled_tests)
set(bare PATH=/missing HOME=/missing TMPDIR=/missing WEFT_CACHE_DIR=/dev/null WEFT_CXX=/missing WEFT_NVRTC=/missing)
foreach(bytes IN ITEMS 16 32 64)
  weft_test(precompiled_for_${bytes}_bytes LABEL slow COMMAND precompiled_tests
    ENVIRONMENT ${bare} WEFT_DEVICE=cpu WEFT_VECTOR_BYTES=${bytes})
endforeach()
if(TARGET machine_code)
  weft_precompile(precompiled_tests SOURCES precompiled/programs.cpp DEVICES cpu sm_90)
  weft_test(precompiled_as_machine_code LABEL slow COMMAND precompiled_tests ENVIRONMENT WEFT_DEVICE=cuda WEFT_NVRTC=/missing
    WEFT_CUDA_DRIVER=$<TARGET_FILE:machine_code> WEFT_CUBLAS=none)
else()
  weft_precompile(precompiled_tests SOURCES precompiled/programs.cpp)
  weft_skip(precompiled_as_machine_code "no CUDA toolkit")
endif()
weft_test(general_variants_on_simulator LABEL slow COMMAND weft_fuzz 300 3000 ENVIRONMENT WEFT_DEVICE=simulator TEST_GENERAL=1)
weft_test(general_variants_on_cpu LABEL slow COMMAND weft_fuzz 12 4000 ENVIRONMENT WEFT_DEVICE=cpu TEST_GENERAL=1)

function(has_numpy result python)
  execute_process(COMMAND "${python}" -c "import numpy" RESULT_VARIABLE failed ERROR_QUIET)
  if(NOT failed)
    set(${result} "${python}" PARENT_SCOPE)
  endif()
endfunction()
has_numpy(python /usr/bin/python3)
has_numpy(python python3)
if(python)
  add_executable(npy_copy numpy/npy_copy.cpp)
  target_link_libraries(npy_copy PRIVATE test_support)
  weft_test(npy_against_numpy COMMAND "${python}" "${here}/numpy/files_test.py" $<TARGET_FILE:npy_copy>)
else()
  weft_skip(npy_against_numpy "no NumPy")
endif()

find_library(WEFT_ZIP zip)
if(WEFT_ZIP)
  weft_test_program(npz_tests interop/npz_test.cpp)
  target_precompile_headers(npz_tests REUSE_FROM weft_tests)
  weft_test(npz_archives COMMAND npz_tests ENVIRONMENT WEFT_DEVICE=reference)
else()
  weft_skip(npz_archives "no libzip")
endif()

add_executable(numpy_algebra EXCLUDE_FROM_ALL numpy/algebra.cpp)
target_link_libraries(numpy_algebra PRIVATE test_support)
add_executable(numpy_operations EXCLUDE_FROM_ALL numpy/operations.cpp)
target_link_libraries(numpy_operations PRIVATE test_support)
if(python AND WEFT_ZIP)
  set(compare "${python}" "${here}/numpy/operations_test.py" $<TARGET_FILE:numpy_operations>)
  weft_test(numpy_on_reference LABEL slow COMMAND ${compare} 100 ENVIRONMENT WEFT_DEVICE=reference)
  weft_test(numpy_on_simulator LABEL slow COMMAND ${compare} 20 ENVIRONMENT WEFT_DEVICE=simulator)
  weft_test(numpy_on_cpu LABEL slow COST 60 COMMAND ${compare} 8 ENVIRONMENT WEFT_DEVICE=cpu)
  set(compare "${python}" "${here}/numpy/algebra_test.py" $<TARGET_FILE:numpy_algebra>)
  weft_test(scipy_on_reference LABEL slow COMMAND ${compare} 1 2 3 6 18 ENVIRONMENT WEFT_DEVICE=reference)
  weft_test(scipy_on_cpu LABEL slow COMMAND ${compare} 40 150 ENVIRONMENT WEFT_DEVICE=cpu)
else()
  weft_skip(numpy_operations "no NumPy or no libzip")
endif()

find_program(WEFT_DOT dot)
if(WEFT_DOT)
  weft_test(graphviz_reads_plans COMMAND bash -c "\"$0\" draw | \"$1\" -Tsvg | grep '>a&quot.b.N<'" $<TARGET_FILE:probe> "${WEFT_DOT}")
else()
  weft_skip(graphviz_reads_plans "no Graphviz")
endif()

add_executable(strain_tests EXCLUDE_FROM_ALL strain/strain_test.cpp strain/service_test.cpp)
target_link_libraries(strain_tests PRIVATE test_main)
target_precompile_headers(strain_tests REUSE_FROM weft_tests)
weft_test(limits_and_long_runs LABEL slow COMMAND prlimit --as=2000000000 --cpu=120 $<TARGET_FILE:strain_tests> ENVIRONMENT WEFT_DEVICE=cpu WEFT_THREADS=2)

add_executable(growth EXCLUDE_FROM_ALL strain/growth.cpp)
target_link_libraries(growth PRIVATE test_support)
weft_test(growth LABEL slow COST 100 COMMAND growth)

# weft_service_test(TAG DEVICE) runs one test of a long-running process under caps.
function(weft_service_test tag device)
  weft_test(many_${tag}_on_${device} LABEL slow COST 30 COMMAND prlimit --as=2000000000 --cpu=240 $<TARGET_FILE:strain_tests> [${tag}]
    ENVIRONMENT WEFT_DEVICE=${device} WEFT_THREADS=2 ${ARGN})
endfunction()
weft_service_test(streams cpu)
weft_service_test(streams simulator)
weft_service_test(programs simulator)
weft_service_test(modules cpu)
weft_service_test(modules driver_double ${on_double})

add_executable(accuracy_tests EXCLUDE_FROM_ALL accuracy/functions_test.cpp accuracy/sums_test.cpp)
target_link_libraries(accuracy_tests PRIVATE test_main)
target_precompile_headers(accuracy_tests REUSE_FROM weft_tests)
foreach(device IN ITEMS cuda cpu)
  weft_test(accuracy_on_${device} LABEL slow COST 60 COMMAND accuracy_tests [functions],[sums],[all_sums] ENVIRONMENT WEFT_DEVICE=${device})
endforeach()
foreach(device IN ITEMS simulator reference)
  weft_test(accuracy_on_${device} LABEL slow COST 100 COMMAND accuracy_tests ENVIRONMENT WEFT_DEVICE=${device})
endforeach()

add_subdirectory(distribution)

weft_test(front_end_against_plain_cpp LABEL slow COST 40 ENVIRONMENT WEFT_DEVICE=simulator COMMAND python3 "${here}/fuzz/front_end.py" 100 0
  "${CMAKE_CXX_COMPILER}" -DWEFT_COMPILED ${includes} $<TARGET_FILE:weft_compiled> $<TARGET_FILE:fmt::fmt>)

weft_test(sizes_past_32_bits LABEL slow COMMAND weft_tests [large] ENVIRONMENT WEFT_DEVICE=cpu)

# Header-only, so that the engine is sanitized too.
add_executable(threads_sanitized EXCLUDE_FROM_ALL support/main.cpp engine/threads_test.cpp)
set_target_properties(threads_sanitized PROPERTIES UNITY_BUILD ON)
target_compile_options(threads_sanitized PRIVATE -g1 -fsanitize=thread)
target_link_options(threads_sanitized PRIVATE -fsanitize=thread)
target_link_libraries(threads_sanitized PRIVATE weft::weft test_harness)
weft_test(thread_sanitizer LABEL slow COST 80 COMMAND "${here}/strain/threads.sh" "${PROJECT_BINARY_DIR}")

foreach(how IN ITEMS plain find_package add_subdirectory FetchContent examples)
  weft_test(package_${how} LABEL slow COST 60 COMMAND "${here}/package/run.sh" ${how} "${CMAKE_CXX_COMPILER}")
endforeach()

add_dependencies(slow_tests strain_tests accuracy_tests numpy_algebra numpy_operations weft_fuzz_derivatives weft_fuzz_pipelines weft_fuzz_spellings
  growth threads_sanitized vector_tests)

# Each of these makes a build of its own. They start first, and leave the other cores to the other tests.
weft_test(sanitizers LABEL slow COST 1000 COMMAND "${here}/strain/sanitizers.sh" ENVIRONMENT JOBS=1)
weft_test(released LABEL slow COST 600 COMMAND "${here}/package/released.sh" "${PROJECT_BINARY_DIR}" ENVIRONMENT JOBS=1)
weft_test(planted_faults LABEL slow COST 200 COMMAND "${here}/fuzz/plant.sh")
weft_test(fuzzed_readers LABEL slow COST 60 COMMAND "${here}/fuzz/readers.sh")
weft_test(build_time LABEL slow COST 60 COMMAND "${PROJECT_SOURCE_DIR}/benchmarks/build_time/hold.sh")
