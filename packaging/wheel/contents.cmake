# What a wheel has besides the Python source. The program and the libraries all go into the package's
# folder, where they find each other.

# A wheel cannot hold links, so the library's file has the name that the loader asks for.
set_property(TARGET pawl_shared PROPERTY VERSION)
set_target_properties(python_native PROPERTIES INSTALL_RPATH $ORIGIN)
# auditwheel tells which C library a wheel is for by the one that the extension names.
target_link_options(python_native PRIVATE LINKER:--no-as-needed)
install(TARGETS pawl python_native pawl_shared
  RUNTIME DESTINATION pawl
  LIBRARY DESTINATION pawl NAMELINK_SKIP)
install(FILES wheel/_pawl_command.py DESTINATION .)
install_manual(${SKBUILD_DATA_DIR}/share)

execute_process(
  COMMAND ${CMAKE_COMMAND} -E env PYTHON=${Python_EXECUTABLE}
          ${PROJECT_SOURCE_DIR}/scripts/need-librdkafka ${PROJECT_BINARY_DIR}
  RESULT_VARIABLE lacks_librdkafka)
if(lacks_librdkafka)
  message(WARNING "Could not fetch a current librdkafka. Only Kafka needs it: see docs/kafka.md.")
else()
  install(FILES ${PROJECT_BINARY_DIR}/librdkafka.so.1 DESTINATION pawl)
  install(FILES ${PROJECT_BINARY_DIR}/librdkafka.license DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
