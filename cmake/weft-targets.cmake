# Defines weft::weft and weft::compiled, for a checkout and for an installed copy alike. The compiled engine is built
# inside the project that links it, with that project's compiler and flags, so installing weft needs no build.
function(weft_add_targets include_dir)
  add_library(weft_weft INTERFACE IMPORTED GLOBAL)
  add_library(weft::weft ALIAS weft_weft)
  target_include_directories(weft_weft INTERFACE "${include_dir}")
  target_compile_features(weft_weft INTERFACE cxx_std_20)
  # CMake learnt nvcc's flag for C++20 in 3.25.2.
  if(CMAKE_VERSION VERSION_LESS 3.25.2)
    target_compile_options(weft_weft INTERFACE "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-std=c++20>")
  else()
    target_compile_features(weft_weft INTERFACE cuda_std_20)
  endif()
  target_link_libraries(weft_weft INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

  # Each .ipp file is a part of the engine. Parts share many templates, so they are dealt out to as few source files as
  # keep every core busy. Neighbours have the most in common, and stay together.
  file(GLOB_RECURSE parts CONFIGURE_DEPENDS RELATIVE "${include_dir}" "${include_dir}/weft/*.ipp")
  # The device groups are the largest part, so they go last, beside the operations, which are the smallest.
  list(REMOVE_ITEM parts weft/distribution/device.ipp)
  list(APPEND parts weft/distribution/device.ipp)
  list(LENGTH parts part_count)
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set(sources)
  foreach(part IN LISTS parts)
    string(MAKE_C_IDENTIFIER "${part}" name)
    list(APPEND sources "${CMAKE_CURRENT_BINARY_DIR}/weft_engine/${name}.cpp")
    file(CONFIGURE OUTPUT "weft_engine/${name}.cpp" CONTENT "#include \"${part}\"\n")
  endforeach()
  math(EXPR batch "(${part_count} + ${cores} - 1) / ${cores}")

  add_library(weft_compiled STATIC EXCLUDE_FROM_ALL ${sources})
  set_target_properties(weft_compiled PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${batch})
  target_compile_definitions(weft_compiled PUBLIC WEFT_COMPILED)
  target_compile_options(weft_compiled PRIVATE -fno-fast-math -ffunction-sections -fdata-sections)
  target_link_libraries(weft_compiled PUBLIC weft::weft)
  set_target_properties(weft_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON NO_SYSTEM_FROM_IMPORTED ON)

  # A user's library that links an imported target can be exported: its own users then find weft again. With the static
  # library's name in its place, CMake would ask for that to be exported too.
  add_library(weft::compiled INTERFACE IMPORTED GLOBAL)
  target_link_libraries(weft::compiled INTERFACE weft_compiled)
endfunction()
