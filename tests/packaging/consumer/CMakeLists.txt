# A separate project that uses stepwatch: fetched if STEPWATCH_URL is set, and otherwise installed.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

if(STEPWATCH_URL)
  include(FetchContent)
  FetchContent_Declare(stepwatch GIT_REPOSITORY ${STEPWATCH_URL} GIT_TAG main)
  FetchContent_MakeAvailable(stepwatch)
else()
  find_package(stepwatch REQUIRED)
endif()

add_executable(consumer main.cpp)
target_compile_options(consumer PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(consumer PRIVATE stepwatch::stepwatch)
