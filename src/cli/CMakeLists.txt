# Everything that reads a run for a person, and the program around it.

stepwatch_glob(tool_sources ${PROJECT_SOURCE_DIR}/src/analysis ${PROJECT_SOURCE_DIR}/src/render
  ${CMAKE_CURRENT_SOURCE_DIR})
list(FILTER tool_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(stepwatch_tools STATIC ${tool_sources})
stepwatch_internal_target(stepwatch_tools)
target_link_libraries(stepwatch_tools PUBLIC stepwatch)

set(page ${PROJECT_SOURCE_DIR}/src/render/page)
file(READ ${page}/page.css page_style)
file(READ ${page}/page.js page_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page}/page.css ${page}/page.js)
configure_file(${page}/page_assets.hpp.in generated/page_assets.hpp @ONLY)
target_include_directories(stepwatch_tools PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_executable(stepwatch_cli main.cpp)
stepwatch_internal_target(stepwatch_cli)
target_link_libraries(stepwatch_cli PRIVATE stepwatch_tools)
set_target_properties(stepwatch_cli PROPERTIES
  OUTPUT_NAME stepwatch RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
