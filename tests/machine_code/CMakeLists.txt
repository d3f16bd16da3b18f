# The interpreter of machine code, as a library that stands in for the CUDA driver, cuBLAS and the CUDA runtime.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(machine_code SHARED ${sources})
target_include_directories(machine_code PUBLIC ..)
target_include_directories(machine_code SYSTEM PRIVATE "${WEFT_CUDA_HEADERS}")
target_link_libraries(machine_code PRIVATE driver_entry_points)
# It runs where it is built, and spends its time in loops over 32 lanes. Instructions choose their own rounding.
target_compile_options(machine_code PRIVATE ${WEFT_WARNINGS} -O2 -march=native -frounding-math -ffp-contract=off
  -fno-math-errno -fno-semantic-interposition)
