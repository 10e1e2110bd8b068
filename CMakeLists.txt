cmake_minimum_required(VERSION 3.25)
project(rlbits VERSION 0.1.0 LANGUAGES CXX)

set(RLBITS_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO where a toolkit is found")
set(RLBITS_UI AUTO CACHE STRING "Build the dashboard: ON, OFF, or AUTO where its libraries are found")
option(RLBITS_TESTS "Build the tests" OFF)
option(RLBITS_WERROR "Treat compiler warnings as errors" OFF)
option(CMAKE_UNITY_BUILD "Compile sources in batches, as CI does" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "Sources in a batch")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Toolchain)
include(Targets)
include(Cuda)

find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
if(POLICY CMP0167)
  cmake_policy(SET CMP0167 OLD)  # conda-forge's Boost headers come without a CMake package
endif()
find_package(Boost REQUIRED)
find_package(SQLite3 REQUIRED)
if(NOT TARGET SQLite3::SQLite3)
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)  # its name in an older CMake
endif()

add_subdirectory(kernels)
add_subdirectory(results)
add_subdirectory(workloads)
add_subdirectory(orchestrator)
add_subdirectory(ui)
include(Install)
include(Bundle)

if(RLBITS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
