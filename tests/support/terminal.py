"""A pseudo-terminal, and what a person would see on it."""

import os
import pty
import re
import termios
from typing import Any

from support.pawl import SANITIZER_REPORT, wait_for

ERASE_LINE = "\r\x1b[K"


class Terminal:
    def __init__(self) -> None:
        self._screen, self.device = pty.openpty()
        os.set_blocking(self._screen, False)
        self._bytes = b""
        self.resize(120)

    def close(self) -> None:
        text = self.text
        os.close(self._screen)
        os.close(self.device)
        assert not SANITIZER_REPORT.search(text), text

    def resize(self, columns: int) -> None:
        termios.tcsetwinsize(self.device, (24, columns))

    def streams(self, **env: str) -> dict[str, Any]:
        """The options that make a command write to this terminal."""
        usual = {"TERM": "xterm", "NO_COLOR": ""}
        return {"stdout": self.device, "stderr": self.device, "env": usual | env}

    @property
    def text(self) -> str:
        """All that was written so far."""
        try:
            while True:
                self._bytes += os.read(self._screen, 1 << 16)
        except BlockingIOError:
            return self._bytes.decode(errors="replace").replace("\r\n", "\n")

    @property
    def lines(self) -> list[str]:
        """What is still there, without colours. The last is the line with the cursor."""
        lines = [line.rpartition(ERASE_LINE)[2] for line in self.text.split("\n")]
        return [re.sub(r"\x1b\[\d+m", "", line) for line in lines]

    def wait_for_progress(self, pattern: str) -> re.Match[str]:
        match = wait_for(lambda: re.fullmatch(pattern, self.lines[-1]), lambda: repr(self.text))
        assert match
        return match
