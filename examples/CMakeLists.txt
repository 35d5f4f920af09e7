# The examples use the public headers only, and are compiled file by file as a copy of them would be.
set(CMAKE_UNITY_BUILD OFF)

add_library(byte_lm_common OBJECT
  cpp/checkpoint.cpp cpp/data.cpp cpp/model.cpp cpp/settings.cpp cpp/train.cpp)
stepwatch_target(byte_lm_common)
target_link_libraries(byte_lm_common PUBLIC stepwatch::stepwatch)
set_source_files_properties(cpp/settings.cpp PROPERTIES
  COMPILE_DEFINITIONS BYTE_LM_DEFAULT_TEXT="${PROJECT_SOURCE_DIR}/docs")
# Sums of floats are vectorised only if the compiler may reorder them.
set_source_files_properties(cpp/model.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffast-math")

stepwatch_program(byte_lm cpp/main.cpp)
stepwatch_target(byte_lm)
target_link_libraries(byte_lm PRIVATE byte_lm_common)

if(STEPWATCH_WITH_MPI)
  stepwatch_program(byte_lm_mpi cpp/main_mpi.cpp)
  stepwatch_target(byte_lm_mpi)
  target_link_libraries(byte_lm_mpi PRIVATE byte_lm_common MPI::MPI_CXX)
endif()
