# A user's project. HOW says how it gets weft, from an installed package or from WEFT_SOURCE.
cmake_minimum_required(VERSION 3.21)
project(consumer CXX)

if(HOW STREQUAL "find_package")
  find_package(weft 0.1 REQUIRED)  # A request for the first release is met by every later one.
elseif(HOW STREQUAL "add_subdirectory")
  add_subdirectory("${WEFT_SOURCE}" weft)
else()
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY "file://${WEFT_SOURCE}" GIT_TAG main)
  FetchContent_MakeAvailable(weft)
endif()

foreach(target IN ITEMS weft compiled)
  add_executable(with_${target} main.cpp dot.cpp)
  set_target_properties(with_${target} PROPERTIES UNITY_BUILD ON)  # for a short wait
  target_link_libraries(with_${target} PRIVATE weft::${target})
endforeach()

# Two shared libraries that hide their symbols must still agree on the devices.
foreach(part IN ITEMS maker reader)
  add_library(${part} SHARED shared_${part}.cpp)
  set_target_properties(${part} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(${part} PRIVATE weft::weft)
endforeach()
weft_precompile(reader SOURCES shared_reader.cpp)
add_executable(with_shared shared_main.cpp)
target_link_libraries(with_shared PRIVATE maker reader)

# A library that links weft can be exported.
add_library(exported STATIC dot.cpp)
target_link_libraries(exported PRIVATE weft::compiled PUBLIC weft::weft)
install(TARGETS exported EXPORT consumer)
install(EXPORT consumer DESTINATION cmake)

if(HOW STREQUAL "find_package")
  find_package(weft 0.4 QUIET)
  if(weft_FOUND)
    message(FATAL_ERROR "weft ${weft_VERSION} was taken for a later version")
  endif()
endif()

if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_library(by_nvcc OBJECT standard.cu)
  target_link_libraries(by_nvcc PRIVATE weft::weft)
endif()
