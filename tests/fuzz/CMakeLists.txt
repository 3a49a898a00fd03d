# The fuzzing targets. `make test` replays their seeds and findings, and `make fuzz` builds pawl-fuzz.
add_library(fuzz_targets STATIC EXCLUDE_FROM_ALL
  control.c files.c fuzz.c pgoutput.c specimen.c sql.c stored.c twins.c types.c values.c)
target_include_directories(fuzz_targets PUBLIC ${CMAKE_SOURCE_DIR}/src)
target_compile_definitions(fuzz_targets PUBLIC FUZZ_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC pawl_core)
target_link_options(fuzz_targets INTERFACE
  LINKER:--wrap=stream_await_visible,--wrap=schema_check,--wrap=postgres_value,--wrap=socket_connect)

# Linked first, this arena replaces the library's. Each allocation has a block of its own there, so
# that a sanitizer sees where it ends.
add_library(fuzz_arena OBJECT EXCLUDE_FROM_ALL ${CMAKE_SOURCE_DIR}/src/base/arena.c)
target_include_directories(fuzz_arena PRIVATE ${CMAKE_SOURCE_DIR}/src)
target_compile_definitions(fuzz_arena PRIVATE ARENA_BLOCK_BYTES=1)

add_executable(fuzz-replay EXCLUDE_FROM_ALL replay.c)
target_link_libraries(fuzz-replay PRIVATE fuzz_arena fuzz_targets)
add_test(NAME fuzz-replay COMMAND fuzz-replay)

# Any compiler checks this file, but only clang can link it.
add_library(libfuzzer_entry OBJECT EXCLUDE_FROM_ALL libfuzzer.c)
target_link_libraries(libfuzzer_entry PUBLIC fuzz_targets)
add_dependencies(test_programs fuzz-replay libfuzzer_entry)
if(PAWL_SANITIZE MATCHES fuzzer)
  add_executable(pawl-fuzz EXCLUDE_FROM_ALL)
  target_link_libraries(pawl-fuzz PRIVATE fuzz_arena libfuzzer_entry)
  target_link_options(pawl-fuzz PRIVATE -fsanitize=fuzzer)
endif()
