"""The manual's pages taken apart, and a shell that types their commands as a reader would."""

import os
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.pawl import ROOT, SANITIZER_REPORT, Pawl, wait_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

FENCE = re.compile(r"^( *)(```+|~~~+)([^\n]*)\n(.*?)^ *\2 *$", re.MULTILINE | re.DOTALL)
HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)")
FOLLOWER = re.compile(r"(\S*/)?pawl (run|replicate|tail) (?!.*--(once|print|help))", re.DOTALL)


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    words: list[str]  # those after the language
    text: str

    @property
    def file_name(self) -> str | None:
        return next((word for word in self.words if "." in word), None)

    @property
    def tested_by(self) -> str | None:
        return next((w.removeprefix("tested=") for w in self.words if "tested=" in w), None)


def blocks_of(name: str, page: str) -> list[Block]:
    blocks = []
    for fence in FENCE.finditer(page):
        indent, _, info, text = fence.groups()
        language, *words = info.split() or [""]
        line = page.count("\n", 0, fence.start()) + 1
        text = re.sub(f"(?m)^{indent}", "", text)
        blocks.append(Block(f"{name}:{line}", language, words, text))
    assert not re.search("```|~~~", FENCE.sub("", page)), f"{name} has a fence that is not closed"
    return blocks


def links_of(page: str) -> list[str]:
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page))
    return re.findall(r"\]\(([^)\s]+)\)", prose)


def anchors_of(page: str) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_of(script: str) -> list[str]:
    """A command goes on after a backslash, and to the end of a quote or a here-document."""
    commands: list[str] = []
    pending = ""
    for line in script.splitlines(keepends=True):
        pending += line
        if ending := HERE_DOCUMENT.search(pending):
            is_whole = line.strip() == ending[1]
        else:
            parse = subprocess.run(["bash", "-n"], input=pending.encode(), capture_output=True)  # noqa: PLW1510
            is_whole = parse.returncode == 0 and not line.endswith("\\\n")
        if is_whole:
            commands += [pending.strip()] if pending.strip() else []
            pending = ""
    assert not pending, f"this is not a whole command: {pending}"
    return commands


def shows(shown: str, printed: str) -> bool:
    """In what is shown, "..." stands for any text and, on a line of its own, for any lines."""
    pattern = ""
    for line in shown.splitlines():
        parts = map(re.escape, line.rstrip().split("..."))
        pattern += r"(?:.*\n)*" if line.strip() == "..." else ".*".join(parts) + r" *\n"
    return re.fullmatch(pattern, printed) is not None


class Shell:
    """One bash for a whole page. Unlike a script, a reader waits for what a command has started."""

    def __init__(self, pawl: Pawl, scratch: Path) -> None:
        self._pawl = pawl
        self._scratch = scratch
        self._outputs: list[Path] = []
        self._bash = pawl.spawn_program("bash", stdin=subprocess.PIPE, process_group=0)

    def close(self) -> None:
        """Ends all that was started from it, whatever bash is busy with."""
        assert self._bash.popen.stdin
        os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.popen.stdin.close()
        self._bash.wait(expect=None)
        for output in self._outputs:
            assert not SANITIZER_REPORT.search(output.read_text()), output.read_text()

    def _send(self, line: str) -> None:
        assert self._bash.popen.stdin
        self._bash.popen.stdin.write(line.encode() + b"\n")
        self._bash.popen.stdin.flush()

    def _run(self, command: str) -> tuple[int, Path]:
        output = self._scratch / f"{len(self._outputs)}.out"
        self._outputs.append(output)
        status = output.with_suffix(".status")
        path = shlex.quote(str(output.with_suffix("")))
        self._send(f"{{ {command}\n}} </dev/null &>>{path}.out; echo $? >{path}.status")
        wait_for(lambda: status.exists() and status.read_text(), lambda: command)
        return int(status.read_text()), output

    def _wait_until_started(self, command: str, output: Path) -> None:
        state = re.search(r"--state[ =]\S+", command)
        probe = f"pawl status {state[0] if state else ''} | grep -E '^State +running'"

        def is_running() -> bool:
            assert self._run("kill -0 $!")[0] == 0, f"{command} ended:\n{output.read_text()}"
            return self._run(probe)[0] == 0

        wait_for(is_running, lambda: f"{command}\n{output.read_text()}")

    def type(self, command: str) -> tuple[int, Path]:
        """Gives the exit status, and the file that takes all that the command prints."""
        if not FOLLOWER.match(command):
            outcome = self._run(command)
            if command.startswith("kill "):
                self._run("wait $!")
            return outcome
        command = re.sub(r"\s+#[^\n'\"]*$", "", command)
        status, output = self._run(command.removesuffix("&") + "&")
        self._wait_until_started(command, output)
        if not command.endswith("&"):
            status, _ = self._run("kill -INT $!; wait $!")
        return status, output
