# One libFuzzer program for each source here, named bin/fuzz_<name>. The fuzz preset instruments the
# library. Without STEPWATCH_BUILD_FUZZERS the sources are only listed, for the linter.

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  if(STEPWATCH_BUILD_FUZZERS)
    stepwatch_program(fuzz_${name} ${source})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${source})
  endif()
  stepwatch_test_target(fuzz_${name})
  add_dependencies(fuzzers fuzz_${name})
endforeach()
