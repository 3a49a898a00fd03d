# What gets installed, and where. docs/install.md lists it.

# The man page and the completions come from the program's own table of commands.
file(GLOB describe_sources CONFIGURE_DEPENDS manual/*.c)
add_executable(describe ${describe_sources} "$<FILTER:$<TARGET_OBJECTS:cli>,EXCLUDE,/main\\.c\\.o$>")
target_include_directories(describe PRIVATE ../include ../src)
target_link_libraries(describe PRIVATE pawl_core)
string(TIMESTAMP today %Y-%m-%d UTC)
foreach(kind 1 bash zsh fish)
  configure_file(manual/pawl.${kind}.in pawl.${kind}.in @ONLY)
  add_custom_command(OUTPUT pawl.${kind} VERBATIM
    DEPENDS describe ${CMAKE_CURRENT_BINARY_DIR}/pawl.${kind}.in
    COMMAND describe ${kind} < pawl.${kind}.in > pawl.${kind})
endforeach()
add_custom_target(manual ALL DEPENDS pawl.1 pawl.bash pawl.zsh pawl.fish)

function(install_manual share)
  set(made ${CMAKE_CURRENT_BINARY_DIR})
  install(FILES ${made}/pawl.1 DESTINATION ${share}/man/man1)
  install(FILES ${made}/pawl.bash DESTINATION ${share}/bash-completion/completions RENAME pawl)
  install(FILES ${made}/pawl.zsh DESTINATION ${share}/zsh/site-functions RENAME _pawl)
  install(FILES ${made}/pawl.fish DESTINATION ${share}/fish/vendor_completions.d)
endfunction()

if(SKBUILD)
  include(wheel/contents.cmake)
  return()
endif()

install(TARGETS pawl RUNTIME DESTINATION bin)
install(TARGETS pawl_shared LIBRARY DESTINATION lib)
install(FILES ${PROJECT_BINARY_DIR}/libpawl.a DESTINATION lib)
install(FILES ../include/pawl.h DESTINATION include)
# In a folder of its own, where other programs do not take it for the system's.
install(FILES ${PROJECT_BINARY_DIR}/librdkafka.so.1 DESTINATION lib/pawl OPTIONAL)
install(FILES ${PROJECT_BINARY_DIR}/librdkafka.license DESTINATION share/doc/pawl OPTIONAL)
install(FILES pawl@.service DESTINATION lib/systemd/system)
install(FILES ../README.md ../LICENSE DESTINATION share/doc/pawl)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/pawl PATTERN __pycache__ EXCLUDE)
install_manual(share)

# Both find the rest from where they lie, so an installation can be moved.
list(TRANSFORM system_libraries PREPEND -l OUTPUT_VARIABLE static_flags)
list(JOIN static_flags " " static_flags)
configure_file(pawl.pc.in ${PROJECT_BINARY_DIR}/pawl.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pawl.pc DESTINATION lib/pkgconfig)

include(CMakePackageConfigHelpers)
configure_file(pawl-config.cmake.in pawl-config.cmake @ONLY)
write_basic_package_version_file(pawl-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pawl-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/pawl-config-version.cmake DESTINATION lib/cmake/pawl)
