# Defines weft::weft and weft::compiled, for a checkout and for an installed copy alike. The compiled engine is built
# inside the project that links it, with that project's compiler and flags, so installing weft needs no build.
function(weft_add_targets include_dir)
  add_library(weft_weft INTERFACE IMPORTED GLOBAL)
  add_library(weft::weft ALIAS weft_weft)
  target_include_directories(weft_weft INTERFACE "${include_dir}")
  target_compile_features(weft_weft INTERFACE cxx_std_20)
  target_link_libraries(weft_weft INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

  # Each .ipp file is a part of the engine. Parts share many templates, so they are dealt out to as few source files as
  # keep every core busy. Neighbours have the most in common, and stay together.
  file(GLOB_RECURSE parts CONFIGURE_DEPENDS RELATIVE "${include_dir}" "${include_dir}/weft/*.ipp")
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
  add_library(weft::compiled ALIAS weft_compiled)
  target_compile_definitions(weft_compiled PUBLIC WEFT_COMPILED)
  target_compile_options(weft_compiled PRIVATE -fno-fast-math)
  target_link_libraries(weft_compiled PUBLIC weft::weft)
  set_target_properties(weft_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON NO_SYSTEM_FROM_IMPORTED ON)
endfunction()
