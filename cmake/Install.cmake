# The CMake package: find_package(stepwatch) gives the target stepwatch::stepwatch.

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/stepwatch)

install(TARGETS stepwatch EXPORT stepwatch-targets)
install(DIRECTORY include/stepwatch TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(STEPWATCH_BUILD_CLI)
  install(TARGETS stepwatch_cli)
endif()

install(EXPORT stepwatch-targets NAMESPACE stepwatch:: DESTINATION ${package_directory})
write_basic_package_version_file(stepwatch-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/stepwatch-config.cmake ${PROJECT_BINARY_DIR}/stepwatch-config-version.cmake
  DESTINATION ${package_directory})
