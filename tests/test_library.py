"""libpawl as a program links it."""

import re
import subprocess

import pytest

from support.pawl import BINARY, ROOT

BUILD = BINARY.parent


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


@pytest.mark.parametrize("is_static", [False, True])
def test_a_program_links_with_it(pawl, is_static):
    libraries = ["-L", BUILD, f"-Wl,-rpath,{BUILD}", "-lpawl"]
    if is_static:
        [private] = re.findall(r"Libs.private: (.*)", (BUILD / "pawl.pc").read_text())
        libraries = [BUILD / "libpawl.a", *private.split()]
    [sanitizers] = re.findall(r"PAWL_SANITIZE:STRING=(.*)", (BUILD / "CMakeCache.txt").read_text())
    flags = [f"-fsanitize={sanitizers}"] if sanitizers else []
    program = pawl.folder / "program"
    source = ROOT / "tests/native/producer.c"
    subprocess.run(
        ["cc", *flags, "-I", ROOT / "include", "-o", program, source, *libraries], check=True
    )
    pawl.pipeline("CREATE TABLE t (k int PRIMARY KEY);")
    with pawl.write("orders", "open\t0\tt\tp\nwrite\t0\tk=7\nflush\t0\n").open() as orders:
        pawl.spawn_program(program, "pipeline.sql", pawl.state, stdin=orders).wait()
    assert pawl.query("SELECT k FROM t") == [("7",)]
