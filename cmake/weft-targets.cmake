# Defines weft::weft and weft::compiled, for a checkout and for an installed copy alike. The compiled engine is built
# inside the project that links it, with that project's compiler and flags, so installing weft needs no build.
function(weft_add_targets include_dir engine_source)
  add_library(weft_weft INTERFACE IMPORTED GLOBAL)
  add_library(weft::weft ALIAS weft_weft)
  target_include_directories(weft_weft INTERFACE "${include_dir}")
  target_compile_features(weft_weft INTERFACE cxx_std_20)
  target_link_libraries(weft_weft INTERFACE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

  add_library(weft_compiled STATIC EXCLUDE_FROM_ALL "${engine_source}")
  add_library(weft::compiled ALIAS weft_compiled)
  target_compile_definitions(weft_compiled PUBLIC WEFT_COMPILED)
  target_compile_options(weft_compiled PRIVATE -fno-fast-math)
  target_link_libraries(weft_compiled PUBLIC weft::weft)
  set_target_properties(weft_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON NO_SYSTEM_FROM_IMPORTED ON)
endfunction()
