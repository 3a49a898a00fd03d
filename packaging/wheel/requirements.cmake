# When pip builds Pawl, this says what the system lacks. It runs before CMake looks for a compiler.
if(SKBUILD)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env PYTHON=${Python_EXECUTABLE}
            ${CMAKE_SOURCE_DIR}/scripts/need-packages --check build headers
    RESULT_VARIABLE lacks_packages)
  if(lacks_packages)
    message(FATAL_ERROR "Pawl cannot be built without the packages listed above.")
  endif()
endif()
