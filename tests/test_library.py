"""libpawl as a program links it."""

import re
import subprocess

import pytest

from support.pawl import BINARY, ROOT

BUILD = BINARY.parent
SHARED = ["-L", BUILD, f"-Wl,-rpath,{BUILD}", "-lpawl"]


def defined_symbols(*arguments):
    listing = subprocess.check_output(["nm", "--defined-only", "-g", *arguments], text=True)
    return {fields[2] for line in listing.splitlines() if len(fields := line.split()) == 3}


def test_exactly_the_header_is_exported_as_listed():
    declared = set(
        re.findall(r"^PAWL_\w+ [^(]*\b(pawl_\w+)\(", (ROOT / "include/pawl.h").read_text(), re.M)
    )
    assert defined_symbols(BUILD / "libpawl.a") == declared
    nodes = re.findall(r"^(PAWL_\S+) {(.*?)}", (ROOT / "src/api/pawl.map").read_text(), re.M | re.S)
    listed = {name: node for node, names in nodes for name in re.findall(r"(pawl_\w+);", names)}
    assert listed.keys() == declared
    versioned = {f"{name}@@{node}" for name, node in listed.items()}
    assert defined_symbols("-D", BUILD / "libpawl.so") == {*listed.values(), *versioned}


def compile_to(output, source, *options):
    [sanitizers] = re.findall(r"PAWL_SANITIZE:STRING=(.*)", (BUILD / "CMakeCache.txt").read_text())
    flags = [f"-fsanitize={sanitizers}"] if sanitizers else []
    subprocess.run(
        ["cc", *flags, "-I", ROOT / "include", "-o", output, source, *options], check=True
    )
    return output


@pytest.mark.parametrize("is_static", [False, True])
def test_a_program_links_with_it(pawl, is_static):
    libraries = SHARED
    if is_static:
        [private] = re.findall(r"Libs.private: (.*)", (BUILD / "pawl.pc").read_text())
        libraries = [BUILD / "libpawl.a", *private.split()]
    program = compile_to(pawl.folder / "program", ROOT / "tests/native/producer.c", *libraries)
    pawl.pipeline("CREATE TABLE t (k int PRIMARY KEY);")
    with pawl.write("orders", "open\t0\tt\tp\nwrite\t0\tk=7\nflush\t0\n").open() as orders:
        pawl.spawn_program(program, "pipeline.sql", pawl.state, stdin=orders).wait()
    assert pawl.query("SELECT k FROM t") == [("7",)]


ADDS_A_HANDLER_TWICE = """
#include <pawl.h>
static void ignore(pawl_context *context, pawl_row *row) {}
pawl_error *pawl_register_handlers(pawl_pipeline *pipeline)
{
    pawl_error *error = pawl_pipeline_add_handler(pipeline, "ignore", ignore, NULL, NULL);
    return error ? error : pawl_pipeline_add_handler(pipeline, "ignore", ignore, NULL, NULL);
}
"""
RUNS_TWICE = """
#include <pawl.h>
#include <stdio.h>
int main(void)
{
    pawl_pipeline *pipeline;
    if (pawl_pipeline_open("pipeline.sql", "state", &pipeline))
        return 1;
    for (int i = 0; i < 2; i++) {
        pawl_error *error = pawl_pipeline_run_once(pipeline);
        puts(error ? pawl_error_message(error) : "ran");
        pawl_error_free(error);
    }
    pawl_pipeline_close(pipeline);
}
"""


def test_a_library_that_fails_to_register_leaves_no_handler(pawl):
    source = pawl.write("library.c", ADDS_A_HANDLER_TWICE)
    compile_to(pawl.folder / "library.so", source, "-shared", "-fPIC")
    program = compile_to(pawl.folder / "program", pawl.write("program.c", RUNS_TWICE), *SHARED)
    pawl.pipeline("""
        CREATE TABLE t (k int) WITH (connector = 'app');
        CREATE TABLE u (k int)
          WITH (handler = 'ignore', input = 't', key = 'k', library = 'library.so');""")
    assert pawl.spawn_program(program).wait().stdout.count("is registered already") == 2
