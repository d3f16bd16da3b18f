# A stand-in for the driver of an H100, which records its commands and interprets a few blocks of each launch.
add_library(gpu_model SHARED driver.cpp memory.cpp sampler.cpp)
target_include_directories(gpu_model PUBLIC ..)
target_link_libraries(gpu_model PRIVATE driver_entry_points interpreter)
