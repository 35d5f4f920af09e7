find_package(GTest QUIET)
if(NOT GTest_FOUND)
  FetchContent_Declare(googletest
    GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG release-1.12.1 GIT_SHALLOW ON)
  set(INSTALL_GTEST OFF)
  FetchContent_MakeAvailable(googletest)
endif()
include(GoogleTest)

# One test program for each directory here, named <directory>_test.
file(GLOB suites LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
foreach(suite IN LISTS suites)
  stepwatch_glob(sources ${suite})
  if(NOT sources)
    continue()
  endif()
  add_executable(${suite}_test ${sources})
  stepwatch_internal_target(${suite}_test)
  target_include_directories(${suite}_test PRIVATE .)
  target_compile_definitions(${suite}_test PRIVATE
    STEPWATCH_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  target_link_libraries(${suite}_test PRIVATE
    stepwatch $<TARGET_NAME_IF_EXISTS:stepwatch_tools> GTest::gtest_main)
  gtest_discover_tests(${suite}_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endforeach()
