# Puts the stepwatch program where python/stepwatch/__main__.py looks for it.

if(SKBUILD)
  install(TARGETS stepwatch_cli DESTINATION stepwatch/bin)
else()
  set(directory ${PROJECT_SOURCE_DIR}/python/stepwatch/bin)
  file(MAKE_DIRECTORY ${directory})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin/stepwatch ${directory}/stepwatch SYMBOLIC)
endif()
