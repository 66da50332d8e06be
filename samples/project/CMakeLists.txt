# CMake finds Heddle by itself if `heddle` is on PATH. Otherwise pass -DCMAKE_PREFIX_PATH=PREFIX.
cmake_minimum_required(VERSION 3.20)
project(ramp C)

find_package(Heddle REQUIRED)
heddle_add_library(ramp ramp.tile TARGETS sm_80 sm_90a)

add_executable(main main.c)
target_link_libraries(main PRIVATE ramp)
