"""What `make install` puts in place. tests/packages has the slow tests, of the .deb and wheels."""

import os
import pty
import re
import select
import shlex
import subprocess
import tomllib
from functools import cache

import pytest

from support.orders import PIPELINE, Order, as_lines, expected_tables, read_tables
from support.pawl import BINARY, ROOT, wait_for

BUILD = BINARY.parent
[SANITIZERS] = re.findall(r"PAWL_SANITIZE:STRING=(.*)", (BUILD / "CMakeCache.txt").read_text())
FLAGS = f"-fsanitize={SANITIZERS}" if SANITIZERS else ""


def make(target, destination):
    """Returns the prefix. Takes the build as it is, since other tests are using it."""
    places = [f"BUILD={BUILD}", f"DESTDIR={destination}", "PREFIX=/opt/some where"]
    command = ["make", "--directory", ROOT, "--old-file=all", target, *places]
    subprocess.run(command, check=True, env=os.environ | {"MAKEFLAGS": ""})
    return destination / "opt/some where"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    return make("install", folder).rename(folder / "moved")


@cache
def commands():
    """Each command's options, as `pawl help` gives them."""

    def listed(pattern, *command):
        text = subprocess.check_output([BINARY, "help", *command], text=True)
        return re.findall(pattern, text.partition("Options:" if command else "Commands:")[2], re.M)

    found = {name: listed(r"^  (--[a-z-]+)", name) for name in listed(r"^  ([a-z]+) ")}
    assert "--once" in found["run"]
    return found


def test_the_installed_program_runs_a_pipeline(pawl, prefix):
    pawl.binary = prefix / "bin/pawl"
    orders = [Order(1, "ann", 5), Order(2, "bob", 995), Order(3, "ann", 7)]
    pawl.write("orders.jsonl", as_lines(orders))
    pawl.pipeline(PIPELINE)
    pawl.run_once()
    assert read_tables(pawl) == expected_tables(orders)


def test_it_finds_its_own_librdkafka(pawl, prefix, kafka):
    pawl.binary = prefix / "bin/pawl"
    topic = kafka.topic()
    kafka.produce(topic, [{"n": 7}])
    pawl.pipeline(f"""
        CREATE TABLE t (n int PRIMARY KEY)
          WITH (connector = 'kafka', brokers = '{kafka.brokers}', topic = '{topic}');""")
    assert "librdkafka" not in pawl.run_once().stderr
    assert pawl.query("SELECT n FROM t") == [("7",)]


def test_uninstall_removes_what_is_pawls_and_no_more(tmp_path):
    prefix = make("install", tmp_path)
    others = {prefix / "bin/other", prefix / "lib/pawl/notes"}
    for other in others:
        other.touch()
    make("uninstall", tmp_path)
    assert {path for path in prefix.rglob("*") if not path.is_dir()} == others
    assert list(prefix.rglob("pawl")) == [prefix / "lib/pawl"]


# The library


def check_example(pawl, program, is_static):
    needed = subprocess.check_output(["readelf", "--dynamic", program], text=True)
    assert ("libpawl.so.0" not in needed) == is_static
    pipeline = ROOT / "examples/embedded.sql"
    printed = pawl.spawn_program(program, pipeline, program.with_suffix(".state"), "50").wait()
    assert f'"sum":{sum(number * 7 % 41 for number in range(1, 51))}}}' in printed.stdout


@pytest.mark.parametrize("is_static", [False, True])
def test_a_program_builds_through_pkg_config(pawl, prefix, is_static):
    pawl.env |= {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    libraries = "$(pkg-config --cflags --libs pawl)"
    if is_static:
        libraries = "-l:libpawl.a -Wl,--as-needed $(pkg-config --static --cflags --libs pawl)"
    source = shlex.quote(str(prefix / "share/doc/pawl/examples/embedded.c"))
    pawl.spawn_program("sh", "-c", f"cc {FLAGS} {source} {libraries}").wait()
    check_example(pawl, pawl.folder / "a.out", is_static)


def test_a_program_builds_through_cmake(pawl, prefix):
    pawl.write(
        "CMakeLists.txt",
        f"""cmake_minimum_required(VERSION 3.25)
        project(example C)
        find_package(pawl 0.1 REQUIRED)
        foreach(kind pawl static)
          add_executable(${{kind}} "{prefix}/share/doc/pawl/examples/embedded.c")
          target_link_libraries(${{kind}} pawl::${{kind}})
        endforeach()""",
    )
    pawl.env |= {"CMAKE_PREFIX_PATH": str(prefix), "CFLAGS": FLAGS}
    pawl.spawn_program("cmake", "-G", "Ninja", "-B", "built").wait()
    pawl.spawn_program("ninja", "-C", "built").wait()
    check_example(pawl, pawl.folder / "built/pawl", is_static=False)
    check_example(pawl, pawl.folder / "built/static", is_static=True)


# The man page, the completions and the unit


def test_the_man_page_has_every_command_option_and_variable(prefix):
    page = prefix / "share/man/man1/pawl.1"
    subprocess.run(["mandoc", "-T", "lint", "-W", "warning", page], check=True)
    text = re.sub(".\b", "", subprocess.check_output(["mandoc", "-T", "ascii", page], text=True))
    common, *sections = re.split(r"(?m)^   pawl ", text)
    assert [section.split()[0] for section in sections] == list(commands())
    for section, options in zip(sections, commands().values(), strict=True):
        assert set(options) <= set(re.findall(r"(?m)^ +(--[a-z-]+)", common + section))
    sources = "".join(path.read_text() for path in ROOT.glob("src/**/*.c"))
    variables = set(re.findall(r'getenv\("(PAWL_\w+)"', sources))
    assert {"PAWL_STATE"} < variables <= set(text.partition("ENVIRONMENT")[2].split())


def press_tab(pawl, shell, setup, lines):
    """Types each line into an interactive shell, with a tab after it. Returns what then ran."""
    ran = pawl.write("ran", "")
    master, terminal = pty.openpty()
    keyboard = pawl.closing(os.fdopen(master, "r+b", buffering=0))
    screen = pawl.closing(os.fdopen(terminal, "r+b", buffering=0))
    env = {"TERM": "xterm", "HOME": str(pawl.folder), "INPUTRC": os.devnull}
    streams = {"stdin": screen, "stdout": screen, "stderr": screen}
    pawl.spawn_program(*shell, env=env, start_new_session=True, **streams)
    keyboard.write(f'pawl() {{ echo "$*" >>ran; }}; {setup}\n'.encode())
    shown = bytearray()

    def has_run(count):
        while select.select([keyboard], [], [], 0)[0]:
            shown.extend(keyboard.read(4096))
        return ran.read_text().count("\n") == count

    for count, line in enumerate(lines, start=1):
        keyboard.write(f"pawl {line}\t\n".encode())
        wait_for(lambda: has_run(count), lambda: repr(shown))  # noqa: B023
    return ran.read_text().splitlines()


def complete_in_bash(pawl, prefix, lines):
    setup = f"source {prefix}/share/bash-completion/completions/pawl"
    return press_tab(pawl, ["bash", "--norc", "-i"], setup, lines)


def complete_in_zsh(pawl, prefix, lines):
    setup = f"fpath+={prefix}/share/zsh/site-functions; autoload compinit; compinit -u -D"
    return press_tab(pawl, ["zsh", "--no-rcs", "-i"], setup, lines)


def complete_in_fish(pawl, prefix, lines):
    script = f"""source {prefix}/share/fish/vendor_completions.d/pawl.fish
        for line in $argv
            echo (complete --do-complete "pawl $line" | string split --fields 1 \\t)
        end"""
    fish = pawl.spawn_program("fish", "--no-config", "-c", script, "--", *lines)
    completed = []
    for line, offers in zip(lines, fish.wait().stdout.splitlines(), strict=True):
        *before, typed = line.split()
        fitting = [offer for offer in offers.split() if offer.startswith(typed)]
        completed.append(" ".join(before + (fitting or [typed])))
    return completed


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_zsh, complete_in_fish])
def test_a_shell_completes(pawl, prefix, complete):
    pawl.write("totals.sql", "")
    pawl.write("today/file", "")
    whole = [*commands()]
    whole += [f"{name} {option}" for name, options in commands().items() for option in options]
    expected = {line[:-1]: line for line in whole} | {
        "run tot": "run totals.sql",
        "run --set a=b tot": "run --set a=b totals.sql",
        "--state run qu": "--state run query",
        "--state=run check tot": "--state=run check totals.sql",
        "status --state to": "status --state today",
        "backup to": "backup today",
        "query --format c": "query --format csv",
        "query --format=c": "query --format=csv",
        "help ve": "help verify",
        "query tot": "query tot",
        "run --set tot": "run --set tot",
        "status --onc": "status --onc",
    }
    completed = [line.rstrip("/=") for line in complete(pawl, prefix, list(expected))]
    assert dict(zip(expected, completed, strict=True)) == expected


def test_the_units_command_runs_a_pipeline(pawl, prefix):
    unit = (prefix / "lib/systemd/system/pawl@.service").read_text().replace("%i", "totals")
    [command] = re.findall(r"(?m)^ExecStart=pawl (.*)", unit)
    [state] = re.findall(r"(?m)^StateDirectory=(.*)", unit)
    pawl.state = pawl.folder / "var/lib" / state
    pawl.state.mkdir(parents=True)
    pawl.write("etc/pawl/t.csv", "n\n7\n")
    source = "CREATE TABLE t (n int PRIMARY KEY) WITH (connector = 'file', path = 't.csv');"
    pawl.write("etc/pawl/totals.sql", source)
    service = pawl.spawn(*[word.removeprefix("/") for word in command.split()])
    pawl.wait_until(lambda status: status["state"] == "running")
    pawl.wait_for_rows("SELECT n FROM t", [("7",)])
    service.stop()


def test_pip_builds_with_the_librdkafka_that_is_tested():
    requires = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    [pinned] = re.findall(r"confluent-kafka==\S+", (ROOT / "requirements.txt").read_text())
    assert pinned in [requirement.partition(";")[0] for requirement in requires]
