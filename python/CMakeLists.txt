find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

stepwatch_glob(binding_sources src)
nanobind_add_module(_core NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN stepwatch
  ${binding_sources})
stepwatch_internal_target(_core)
target_link_libraries(_core PRIVATE stepwatch_report stepwatch_loop)
# Nothing but the module's entry point is exported, so nothing can clash with a framework.
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION stepwatch COMPONENT python)
else()
  set_target_properties(_core PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/stepwatch)
endif()
