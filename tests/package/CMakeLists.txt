# A user's project. HOW says how it gets weft, from an installed package or from WEFT_SOURCE.
cmake_minimum_required(VERSION 3.21)
project(consumer CXX)

if(HOW STREQUAL "find_package")
  find_package(weft 0.1 REQUIRED)
elseif(HOW STREQUAL "add_subdirectory")
  add_subdirectory("${WEFT_SOURCE}" weft)
else()
  include(FetchContent)
  FetchContent_Declare(weft SOURCE_DIR "${WEFT_SOURCE}")
  FetchContent_MakeAvailable(weft)
endif()

foreach(target IN ITEMS weft compiled)
  add_executable(with_${target} main.cpp dot.cpp)
  set_target_properties(with_${target} PROPERTIES UNITY_BUILD ON)  # for a short wait
  target_link_libraries(with_${target} PRIVATE weft::${target})
endforeach()
