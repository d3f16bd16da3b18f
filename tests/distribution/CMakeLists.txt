# weft_group_tests(RANKS DEVICE PROGRAMS [LABEL slow]) runs the suite and random programs on a group of that many of the device.
function(weft_group_tests ranks device programs)
  set(group ENVIRONMENT WEFT_DEVICE=${device} TEST_GROUP=${ranks} ${ARGN})
  weft_test(suite_on_group_of_${ranks} COMMAND weft_tests ~[one_device]~[.] COST 20 ${group})
  weft_test(random_programs_on_group_of_${ranks} COMMAND weft_fuzz ${programs} ${ranks}000 ${group})
endfunction()
weft_group_tests(1 reference 100 LABEL slow)
weft_group_tests(2 simulator 30 LABEL slow)
weft_group_tests(3 reference 300)
weft_group_tests(7 reference 300 LABEL slow)
# Arrays of up to 20 elements are held by all, and so take the first rank's value.
weft_test(random_programs_on_unlike_group LABEL slow COMMAND weft_fuzz 200 9000
  ENVIRONMENT WEFT_DEVICE=reference TEST_GROUP=3 TEST_LAST=simulator TEST_SPLIT=20)
# Only `cpu` rounds otherwise than the host.
weft_test(rounded_extents_on_group LABEL slow COMMAND weft_tests [rounded_extent] ENVIRONMENT WEFT_DEVICE=cpu TEST_GROUP=2)
weft_test(random_derivatives_on_group LABEL slow COMMAND weft_fuzz_derivatives 200 ENVIRONMENT WEFT_DEVICE=reference TEST_GROUP=3)

# strain/sanitizers.sh runs these, and the derivatives on a group.
add_executable(group_tests EXCLUDE_FROM_ALL group_test.cpp)
target_link_libraries(group_tests PRIVATE test_main)
target_precompile_headers(group_tests REUSE_FROM weft_tests)

# weft_mpi_tests(NAME LIBRARY LAUNCHER) makes the target run_NAME_tests, for one MPI library.
function(weft_mpi_tests name library launcher)
  add_executable(${name}_tests EXCLUDE_FROM_ALL mpi_test.cpp)
  add_executable(${name}_example EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/examples/distributed.cpp")
  target_link_libraries(${name}_tests PRIVATE test_support ${library})
  target_link_libraries(${name}_example PRIVATE test_support ${library})
  add_custom_target(run_${name}_tests USES_TERMINAL VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E env "WEFT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache" "${CMAKE_CURRENT_SOURCE_DIR}/mpi.sh"
      "${launcher}" $<TARGET_FILE:${name}_tests> $<TARGET_FILE:${name}_example> $<TARGET_FILE:driver_double>)
endfunction()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  weft_mpi_tests(mpi MPI::MPI_CXX "${MPIEXEC_EXECUTABLE}")
endif()

# Debian installs MPICH beside the default library, under these names.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(MPICH QUIET IMPORTED_TARGET mpich)
endif()
if(MPICH_FOUND)
  target_compile_definitions(PkgConfig::MPICH INTERFACE MPICH_SKIP_MPICXX)
  weft_mpi_tests(mpich PkgConfig::MPICH mpiexec.mpich)
endif()
