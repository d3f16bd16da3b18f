file(GLOB sources CONFIGURE_DEPENDS cubin.cpp decode.cpp execute*.cpp warp.cpp)
add_library(interpreter OBJECT ${sources})
target_include_directories(interpreter PUBLIC ..)
target_link_libraries(interpreter PUBLIC weft::weft)
set_target_properties(interpreter PROPERTIES POSITION_INDEPENDENT_CODE ON)
# It runs where it is built, and spends its time in loops over 32 lanes. Instructions choose their own rounding.
target_compile_options(interpreter PUBLIC ${WEFT_WARNINGS} -O2 -march=native -frounding-math -ffp-contract=off
  -fno-math-errno -fno-semantic-interposition)

# The interpreter, as a library that stands in for the CUDA driver, cuBLAS and the CUDA runtime.
add_library(machine_code SHARED driver.cpp runtime.cpp)
target_include_directories(machine_code PUBLIC ..)
target_include_directories(machine_code SYSTEM PRIVATE "${WEFT_CUDA_HEADERS}")
target_link_libraries(machine_code PRIVATE driver_entry_points interpreter)

add_executable(disassemble_ahead EXCLUDE_FROM_ALL disassemble_ahead.cpp)
target_link_libraries(disassemble_ahead PRIVATE interpreter)

find_package(nlohmann_json QUIET)
if(nlohmann_json_FOUND)
  add_executable(gpt2_logits gpt2_logits.cpp)
  target_include_directories(gpt2_logits PRIVATE ../../examples)
  target_link_libraries(gpt2_logits PRIVATE weft::compiled nlohmann_json::nlohmann_json)
  target_compile_options(gpt2_logits PRIVATE ${WEFT_WARNINGS})
endif()

# The toolkit's own products on tensor cores, which suite.sh runs on the interpreter.
add_custom_command(OUTPUT wmma_products.o DEPENDS wmma_products.cu VERBATIM
  COMMAND "${WEFT_CUDA_HEADERS}/../bin/nvcc" -std=c++17 -O1 -arch=sm_90 --no-compress -c -o wmma_products.o
    "${CMAKE_CURRENT_SOURCE_DIR}/wmma_products.cu")
add_executable(wmma_products EXCLUDE_FROM_ALL wmma_products.o)
set_target_properties(wmma_products PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(wmma_products PRIVATE machine_code)
add_dependencies(disassemble_ahead wmma_products)  # so that whatever builds the one part of suite.sh builds the other
