# The package `pawl`. The target python_package puts an importable copy into BUILD/python/pawl.

find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  add_custom_target(python_package
    COMMAND ${CMAKE_COMMAND} -E echo "The package needs Python 3.11 or later and its headers: run make python"
    COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/pawl)

# On the stable ABI, so that one build serves every Python from 3.11 on.
file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
add_library(python_native MODULE EXCLUDE_FROM_ALL ${native_sources})
set_target_properties(python_native PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_definitions(python_native PRIVATE Py_LIMITED_API=0x030B0000)
target_include_directories(python_native PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(python_native PRIVATE Python::Module pawl_shared)

file(MAKE_DIRECTORY ${package})
file(GLOB package_files CONFIGURE_DEPENDS pawl/*.py pawl/*.pyi pawl/py.typed)
foreach(file ${package_files})
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

add_custom_target(python_package DEPENDS python_native)
