# A project of its own, to copy. Give it the place where weft is installed: cmake -B build -DCMAKE_PREFIX_PATH=...
cmake_minimum_required(VERSION 3.21)
project(standalone CXX)

find_package(weft 0.3 REQUIRED)
add_executable(standalone main.cpp)
target_link_libraries(standalone PRIVATE weft::compiled)
