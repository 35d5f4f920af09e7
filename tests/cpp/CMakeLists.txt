# One program for all the tests here. The directories mirror src/.
stepwatch_glob(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_executable(stepwatch_test ${sources})
stepwatch_test_target(stepwatch_test)
target_link_libraries(stepwatch_test PRIVATE GTest::gtest_main)
set_target_properties(stepwatch_test PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
gtest_discover_tests(stepwatch_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
