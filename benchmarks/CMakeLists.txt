find_package(TBB REQUIRED)
find_package(OpenMP REQUIRED)

add_library(workloads STATIC workload.cpp by_weft.cpp openmp_peer.cpp standard_peer.cpp)
target_link_libraries(workloads PUBLIC weft::compiled PRIVATE TBB::tbb OpenMP::OpenMP_CXX)
target_compile_options(workloads PUBLIC ${WEFT_WARNINGS})
# Without errno, the peers' square roots can be vectorised too. A bundle sets another architecture than the builder's.
set(WEFT_PEER_ARCHITECTURE native CACHE STRING "-march for the peers on the host")
set_source_files_properties(openmp_peer.cpp standard_peer.cpp applications/by_openmp.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-march=${WEFT_PEER_ARCHITECTURE};-fno-math-errno")

add_executable(weft_bench suite.cpp)
add_executable(weft_tune tune.cpp)
add_executable(weft_calibrate calibrate.cpp)
target_link_libraries(weft_calibrate PRIVATE workloads)
target_link_libraries(weft_bench PRIVATE workloads)
target_link_libraries(weft_tune PRIVATE workloads)

add_executable(weft_applications applications/main.cpp applications/by_weft.cpp applications/by_openmp.cpp)
add_executable(weft_spellings spellings.cpp)
foreach(program IN ITEMS weft_applications weft_spellings)
  target_include_directories(${program} PRIVATE .)
  target_link_libraries(${program} PRIVATE weft::compiled OpenMP::OpenMP_CXX)
  target_compile_options(${program} PRIVATE ${WEFT_WARNINGS})
endforeach()

add_executable(weft_gradients EXCLUDE_FROM_ALL arrays/gradients.cpp)
target_include_directories(weft_gradients PRIVATE .)
target_link_libraries(weft_gradients PRIVATE weft::compiled)
target_compile_options(weft_gradients PRIVATE ${WEFT_WARNINGS})

find_package(nlohmann_json QUIET)
if(nlohmann_json_FOUND)
  add_executable(weft_arrays EXCLUDE_FROM_ALL arrays/by_weft.cpp)
  target_include_directories(weft_arrays PRIVATE . ../examples)
  target_link_libraries(weft_arrays PRIVATE weft::compiled nlohmann_json::nlohmann_json)
  target_compile_options(weft_arrays PRIVATE ${WEFT_WARNINGS})
endif()

# nvcc builds the Thrust and CUB peers, and nothing else.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPUs that the peers are built for")
  enable_language(CUDA)
  add_library(gpu_peers STATIC gpu_peers.cu)
  target_compile_features(gpu_peers PRIVATE cuda_std_17)
  # The interpreter of machine code takes the place of a shared CUDA runtime, and reads the CUBINs as they are.
  target_compile_options(gpu_peers PRIVATE --no-compress)
  target_link_libraries(weft_bench PRIVATE gpu_peers)
  target_compile_definitions(weft_bench PRIVATE WEFT_GPU_PEERS)
  set_target_properties(weft_bench PROPERTIES CUDA_RUNTIME_LIBRARY Shared)

  add_executable(weft_counts EXCLUDE_FROM_ALL counts/cases.cpp counts/gradients.cpp counts/main.cpp counts/report.cpp
    counts/variants.cpp counts/vectors.cpp)
  target_include_directories(weft_counts PRIVATE .)
  target_link_libraries(weft_counts PRIVATE workloads gpu_peers machine_code)
  target_compile_definitions(weft_counts PRIVATE WEFT_MACHINE_CODE="$<TARGET_FILE:machine_code>")
  target_compile_options(weft_counts PRIVATE -O1)  # it spends its time in the interpreter
  set_target_properties(weft_counts PROPERTIES CUDA_RUNTIME_LIBRARY None)
else()
  message(WARNING "No nvcc: the benchmarks will have no GPU peers, and there will be no weft_counts.")
endif()

add_library(null_driver MODULE null_driver.cpp)
target_link_libraries(null_driver PRIVATE weft::weft)
add_executable(weft_overhead overhead.cpp)
target_link_libraries(weft_overhead PRIVATE weft::compiled)
target_compile_options(weft_overhead PRIVATE ${WEFT_WARNINGS})
add_dependencies(weft_overhead null_driver)

add_custom_target(benchmarks DEPENDS weft_bench weft_tune weft_overhead weft_applications weft_spellings)
