add_library(whole_programs STATIC ../applications/by_weft.cpp applications.cpp control.cpp grids.cpp language_model.cpp
  networks.cpp program.cpp solvers.cpp tiles.cpp)
target_include_directories(whole_programs PUBLIC .. ../../examples ../../tests)
target_link_libraries(whole_programs PUBLIC weft::compiled)
target_compile_options(whole_programs PUBLIC ${WEFT_WARNINGS} $<$<CONFIG:Release>:-O1>)
set_target_properties(whole_programs PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)  # they share many templates

add_executable(weft_programs measure.cpp)
target_link_libraries(weft_programs PRIVATE whole_programs)

if(TARGET gpu_model)
  add_executable(weft_model cost.cpp model.cpp table.cpp)
  target_link_libraries(weft_model PRIVATE whole_programs gpu_model)
  target_compile_definitions(weft_model PRIVATE WEFT_GPU_MODEL="$<TARGET_FILE:gpu_model>")
endif()
