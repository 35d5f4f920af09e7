# Header-only dependencies: the system's copy if there is one, else a pinned release.

include(FetchContent)
find_package(Threads REQUIRED)

add_library(stepwatch_dependencies INTERFACE)
target_compile_definitions(stepwatch_dependencies INTERFACE FMT_HEADER_ONLY=1)

function(stepwatch_header_library name header repository tag)
  find_path(STEPWATCH_${name}_INCLUDE_DIR ${header})
  set(directory ${STEPWATCH_${name}_INCLUDE_DIR})
  if(NOT directory)
    # A SOURCE_SUBDIR that does not exist keeps the dependency's own targets out of this build.
    FetchContent_Declare(stepwatch_${name} GIT_REPOSITORY https://github.com/${repository}.git
      GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(stepwatch_${name})
    set(directory ${stepwatch_${name}_SOURCE_DIR}/include)
  endif()
  target_include_directories(stepwatch_dependencies SYSTEM INTERFACE ${directory})
endfunction()

stepwatch_header_library(fmt fmt/format.h fmtlib/fmt 9.1.0)
stepwatch_header_library(json nlohmann/json.hpp nlohmann/json v3.11.2)
stepwatch_header_library(protozero protozero/pbf_writer.hpp mapbox/protozero v1.7.1)
stepwatch_header_library(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.1.2)
