# A shared library that needs no compiler where it runs, and a C program that calls it.
# cmake -B build -DCMAKE_PREFIX_PATH=WHERE_WEFT_IS_INSTALLED [-DFRAMES_DEVICES="cpu;sm_80;sm_90"]
cmake_minimum_required(VERSION 3.21)
project(frames C CXX)
set(FRAMES_DEVICES cpu CACHE STRING "The devices whose kernels the library carries")

find_package(weft 0.3 REQUIRED)
add_library(frames SHARED frames.cpp)
target_link_libraries(frames PRIVATE weft::compiled)
weft_precompile(frames SOURCES frames.cpp DEVICES ${FRAMES_DEVICES})

add_executable(from_c from_c.c)
target_link_libraries(from_c PRIVATE frames)
