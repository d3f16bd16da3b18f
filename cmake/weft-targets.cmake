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

# weft_precompile(TARGET SOURCES file... [DEVICES cpu sm_90 ...]) puts inside TARGET the kernels of each WEFT_PRECOMPILE
# in those sources. They are also built as a generator, with the target's settings and libraries, which the build runs.
function(weft_precompile target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "SOURCES;DEVICES")
  if(NOT TARGET ${target} OR NOT given_SOURCES OR given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: weft_precompile(TARGET SOURCES file... [DEVICES cpu sm_90 ...])")
  endif()
  if(NOT given_DEVICES)
    set(given_DEVICES cpu)
  endif()
  set(generator ${target}_weft_generator)
  if(TARGET ${generator})
    message(FATAL_ERROR "weft_precompile is called twice for ${target}; name all its SOURCES and DEVICES in one call")
  endif()
  string(MAKE_C_IDENTIFIER "weft_kernels_of_${target}" table)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${table}")
  file(MAKE_DIRECTORY "${folder}")

  add_executable(${generator} EXCLUDE_FROM_ALL ${given_SOURCES})
  set_target_properties(${generator} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF RUNTIME_OUTPUT_DIRECTORY "${folder}")
  target_link_options(${generator} PRIVATE LINKER:--wrap=main)
  # The target may get more settings after this call.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL weft_share_settings [[${target}]] [[${generator}]])")

  add_custom_command(OUTPUT "${folder}/table.cpp" DEPENDS ${generator} VERBATIM
    COMMENT "Precompiling the kernels of ${target} for ${given_DEVICES}"
    COMMAND "${CMAKE_COMMAND}" -E env --unset=WEFT_TRAP_NAN --unset=WEFT_VECTOR_BYTES WEFT_DEVICE=cpu
      "WEFT_CXX=${CMAKE_CXX_COMPILER}" "WEFT_CACHE_DIR=${folder}/cache" ${CMAKE_CROSSCOMPILING_EMULATOR}
      "$<TARGET_FILE:${generator}>" "${folder}/table.cpp" ${table} ${given_DEVICES})
  set_source_files_properties("${folder}/table.cpp" PROPERTIES COMPILE_OPTIONS -w SKIP_PRECOMPILE_HEADERS ON
    SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE "${folder}/table.cpp")
  target_compile_definitions(${target} PRIVATE WEFT_KERNEL_TABLE=${table})
endfunction()

function(weft_share_settings target generator)
  foreach(property IN ITEMS INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_FEATURES COMPILE_OPTIONS CXX_STANDARD
      LINK_DIRECTORIES LINK_LIBRARIES)
    get_property(is_set TARGET ${target} PROPERTY ${property} SET)
    if(is_set)
      get_property(value TARGET ${target} PROPERTY ${property})
      set_property(TARGET ${generator} PROPERTY ${property} ${value})
    endif()
  endforeach()
  # It runs once, so it is built as quickly as can be.
  target_compile_options(${generator} PRIVATE -O0 -g0)
  target_compile_definitions(${generator} PRIVATE WEFT_PRECOMPILING)
endfunction()
