"""Runs Python programs on the package that was built beside the binary."""

import os
import re
import subprocess
import sys
import textwrap
from functools import cache
from typing import Any

from support.pawl import BINARY, Argument, Pawl, Process


@cache
def package_environment() -> dict[str, str]:
    folder = BINARY.with_name("python")
    module = folder / "pawl/_native.abi3.so"
    assert module.is_file(), f"{module} is missing: run make python"
    environment = {"PYTHONPATH": str(folder), "PYTHONMALLOC": "debug"}
    linked = subprocess.check_output(["ldd", module], text=True)
    if sanitizers := re.findall(r"=> (\S+/lib[at]san\S+)", linked):
        # The runtime must come first, and must find C++'s exceptions when it starts.
        environment["LD_PRELOAD"] = " ".join([*sanitizers, "libstdc++.so.6"])
        environment["PYTHONMALLOC"] = "malloc"
        # Python does not free everything when it exits.
        environment["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
    return environment


def spawn_python(pawl: Pawl, *arguments: Argument, **options: Any) -> Process:
    return pawl.spawn_program(
        sys.executable, "-u", *arguments, env=package_environment(), **options
    )


def spawn_script(pawl: Pawl, source: str, *arguments: Argument, **options: Any) -> Process:
    script = pawl.write("program.py", textwrap.dedent(source))
    return spawn_python(pawl, script, *arguments, **options)
