# The shim is compiled into the double as text, so that the library needs no file beside it.
file(READ shim.hpp shim)
string(REPLACE "#pragma once" "" shim "${shim}")
file(CONFIGURE OUTPUT shim_text.hpp CONTENT "inline constexpr const char* shim_text = R\"shim(@shim@)shim\";\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shim.hpp)

add_library(driver_entry_points OBJECT cublas.cpp cufft.cpp driver.cpp graphs.cpp)
target_include_directories(driver_entry_points PUBLIC ..)
target_link_libraries(driver_entry_points PUBLIC weft::weft)
target_compile_options(driver_entry_points PRIVATE ${WEFT_WARNINGS} -O1)
set_target_properties(driver_entry_points PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(driver_double MODULE cusolver.cpp host_compiled.cpp nvrtc.cpp)
target_include_directories(driver_double PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(driver_double PRIVATE driver_entry_points)
# A fortified longjmp refuses to switch stacks.
target_compile_options(driver_double PRIVATE ${WEFT_WARNINGS} -O1 -U_FORTIFY_SOURCE)

add_library(old_driver MODULE old_driver.cpp)
target_compile_options(old_driver PRIVATE ${WEFT_WARNINGS})
