# Only the runtime's C interface is used, so the host compiler is enough.

# The runtime from requirements/cuda-headers.txt, which is the one that torch was built with.
find_package(Python QUIET COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as c; print(*c.__path__, sep=';')"
  OUTPUT_VARIABLE packages OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(STEPWATCH_CUDA_PACKAGE include/crt/host_defines.h PATHS ${packages} NO_DEFAULT_PATH)
find_package(CUDAToolkit QUIET)

if(STEPWATCH_CUDA_PACKAGE)
  stepwatch_glob(sources stand_in)
  add_library(cuda_stand_in SHARED ${sources})
  stepwatch_target(cuda_stand_in)
  target_include_directories(cuda_stand_in SYSTEM PUBLIC ${STEPWATCH_CUDA_PACKAGE}/include)
  target_link_libraries(cuda_stand_in PRIVATE Threads::Threads)
  # Benchmarks run on it.
  target_compile_options(cuda_stand_in PRIVATE $<$<CONFIG:Release>:-O2>)
  # torch opens the driver by this name.
  set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)

  add_executable(cuda_test stream_test.cpp stream_calls_test.cpp stand_in_test.cpp)
  stepwatch_test_target(cuda_test)
  target_link_libraries(cuda_test PRIVATE cuda_stand_in GTest::gtest_main)
  gtest_discover_tests(cuda_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300 LABELS cuda)
endif()

# It fails without a GPU, so only `make test-cuda` builds and runs it.
if(CUDAToolkit_FOUND OR STEPWATCH_CUDA_PACKAGE)
  add_executable(cuda_gpu_test EXCLUDE_FROM_ALL stream_test.cpp)
  stepwatch_test_target(cuda_gpu_test)
  target_link_libraries(cuda_gpu_test PRIVATE GTest::gtest_main)
  # A machine's own toolkit is sure to suit its driver.
  if(CUDAToolkit_FOUND)
    target_link_libraries(cuda_gpu_test PRIVATE CUDA::cudart)
  else()
    target_include_directories(cuda_gpu_test SYSTEM PRIVATE ${STEPWATCH_CUDA_PACKAGE}/include)
    target_link_libraries(cuda_gpu_test PRIVATE ${STEPWATCH_CUDA_PACKAGE}/lib/libcudart.so.13)
  endif()
else()
  message(STATUS "No CUDA headers: the tests of stepwatch/cuda.hpp are not built")
endif()
