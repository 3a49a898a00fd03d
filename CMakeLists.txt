cmake_minimum_required(VERSION 3.25)
include(packaging/wheel/requirements.cmake)
project(pawl VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(PAWL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

add_compile_options(-g -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)
# Only with Debian 12's compiler, so that a newer one's new warnings do not stop a user's build.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION MATCHES "^12\\.")
  add_compile_options(-Werror)
endif()
add_compile_definitions(_GNU_SOURCE PAWL_VERSION="${PROJECT_VERSION}")
if(PAWL_SANITIZE)
  add_compile_options(-O1 -fsanitize=${PAWL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PAWL_SANITIZE})
else()
  add_compile_options(-O2)
endif()

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/")
add_library(pawl_core STATIC ${library_sources})
file(GLOB page_files CONFIGURE_DEPENDS src/server/web/page/*)
add_custom_command(OUTPUT page_files.c DEPENDS ${page_files} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_files.c -P ${CMAKE_SOURCE_DIR}/src/server/web/page/embed.cmake)
target_sources(pawl_core PRIVATE page_files.c)
target_include_directories(pawl_core PUBLIC include PRIVATE src)
find_path(libpq_headers libpq-fe.h PATH_SUFFIXES postgresql REQUIRED)
include_directories(SYSTEM ${libpq_headers})
set(system_libraries
  rocksdb pq curl microhttpd sqlite3 jansson utf8proc pcre2-8 roaring zstd z md mpfr gmp m dl pthread)
# libpg_query exports names such as `equal` and its own xxHash, so it is linked in and hidden.
target_link_libraries(pawl_core PRIVATE libpg_query.a ${system_libraries})
target_link_options(pawl_core INTERFACE LINKER:--exclude-libs,libpg_query.a)

add_library(pawl_shared SHARED $<TARGET_OBJECTS:pawl_core>)
set_target_properties(pawl_shared PROPERTIES
  OUTPUT_NAME pawl VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(pawl_shared PRIVATE pawl_core)
target_link_options(pawl_shared PRIVATE LINKER:--no-undefined
  LINKER:--version-script,${CMAKE_SOURCE_DIR}/src/api/pawl.map)

# One object in which only the API is global, so that no inner name can clash with a program's.
find_library(pg_query_archive libpg_query.a REQUIRED)
add_custom_command(OUTPUT libpawl.a DEPENDS pawl_core VERBATIM
  COMMAND ${CMAKE_LINKER} -r -o pawl.o --whole-archive $<TARGET_FILE:pawl_core>
          --no-whole-archive ${pg_query_archive}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=pawl_* pawl.o
  COMMAND ${CMAKE_AR} rcs libpawl.a pawl.o)
add_custom_target(pawl_static ALL DEPENDS libpawl.a)

# The program holds its own copy of the library, so that it runs from wherever it is put.
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_library(cli OBJECT ${cli_sources})
target_include_directories(cli PRIVATE include)
add_executable(pawl $<TARGET_OBJECTS:cli>)
# A library of handlers finds the whole API in it.
set(whole_core "$<LINK_LIBRARY:WHOLE_ARCHIVE,pawl_core>")
target_link_libraries(pawl PRIVATE ${whole_core})
target_link_options(pawl PRIVATE LINKER:--export-dynamic-symbol=pawl_*)

function(add_handler_library name source)
  add_library(${name} MODULE EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name} PROPERTIES PREFIX "")
  target_include_directories(${name} PRIVATE include)
endfunction()

add_handler_library(sessions examples/sessions.c)
add_handler_library(fraud examples/fraud.c)
add_handler_library(agent examples/agent.c)
target_link_libraries(agent PRIVATE jansson)
add_executable(fraud_test EXCLUDE_FROM_ALL examples/fraud_test.c examples/fraud.c)
add_executable(embedded EXCLUDE_FROM_ALL examples/embedded.c)
target_link_libraries(fraud_test PRIVATE pawl_core)
target_link_libraries(embedded PRIVATE pawl_core)
add_custom_target(examples DEPENDS sessions fraud agent fraud_test embedded)
add_handler_library(counter bench/counter.c)
add_handler_library(caller bench/caller.c)

add_executable(orders EXCLUDE_FROM_ALL bench/orders.c)
add_executable(answerer EXCLUDE_FROM_ALL bench/answerer.c)
add_executable(filler EXCLUDE_FROM_ALL bench/filler.c)
target_link_libraries(filler PRIVATE rdkafka)

enable_testing()
add_custom_target(test_programs)

add_subdirectory(python)
add_dependencies(test_programs python_package)
add_subdirectory(packaging)

# The files that have failpoints, compiled again with them. Linked first, they replace the library's.
# So do those that sync, without optimisation, so that a sync's call stack shows where it was made.
add_library(failpoints OBJECT EXCLUDE_FROM_ALL tests/native/failpoint.c)
add_library(syncs OBJECT EXCLUDE_FROM_ALL)
foreach(source ${library_sources})
  file(STRINGS ${source} has_failpoints REGEX "base/failpoint.h" LIMIT_COUNT 1)
  file(STRINGS ${source} has_syncs REGEX "sync\\(" LIMIT_COUNT 1)
  if(has_syncs)
    target_sources(syncs PRIVATE ${source})
  elseif(has_failpoints)
    target_sources(failpoints PRIVATE ${source})
  endif()
endforeach()
target_include_directories(failpoints PRIVATE include src)
target_include_directories(syncs PRIVATE include src)
target_compile_definitions(failpoints PRIVATE PAWL_FAILPOINTS)
target_compile_definitions(syncs PRIVATE PAWL_FAILPOINTS)
target_compile_options(syncs PRIVATE -O0)
target_sources(failpoints INTERFACE $<TARGET_OBJECTS:syncs>)
add_executable(pawl-failpoints EXCLUDE_FROM_ALL $<TARGET_OBJECTS:cli>)
target_link_libraries(pawl-failpoints PRIVATE failpoints pawl_core)
target_link_options(pawl-failpoints PRIVATE LINKER:--export-dynamic-symbol=pawl_*)
add_executable(producer EXCLUDE_FROM_ALL tests/native/producer.c)
target_link_libraries(producer PRIVATE failpoints pawl_core)
add_dependencies(test_programs pawl-failpoints producer)

# Loaded ahead of a sanitizer's runtime, so it cannot use one.
add_library(faults MODULE EXCLUDE_FROM_ALL
  tests/native/faults/operation.c tests/native/faults/wrappers.c)
target_compile_options(faults PRIVATE -fno-sanitize=all)
target_link_options(faults PRIVATE -fno-sanitize=all)
add_executable(run-once EXCLUDE_FROM_ALL tests/native/run_once.c)
target_link_libraries(run-once PRIVATE pawl_core)
add_executable(feeder EXCLUDE_FROM_ALL tests/native/feeder.c)
target_link_libraries(feeder PRIVATE pawl_core)
add_dependencies(test_programs faults run-once feeder)

add_handler_library(test_handlers tests/native/handlers.c)
add_handler_library(call_handlers tests/native/call_handlers.c)
add_dependencies(test_programs examples test_handlers call_handlers)

file(GLOB unit_sources CONFIGURE_DEPENDS tests/unit/test_*.c)
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
  target_include_directories(${name} PRIVATE src)
  target_link_libraries(${name} PRIVATE pawl_core cmocka)
  add_dependencies(test_programs ${name})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_subdirectory(tests/fuzz)
target_link_libraries(test_decoder PRIVATE fuzz_targets)
