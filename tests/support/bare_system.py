"""A Debian 12 with nothing but apt, in a folder, to install Pawl's packages on. Needs root."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from support.pawl import Argument, Pawl

PRISTINE = Path(os.environ.get("PAWL_BARE_SYSTEM") or "/var/tmp/pawl-bare-system")
PATH = "/opt/venv/bin:/usr/sbin:/usr/bin"
NOBODY = 65534


def bootstrap() -> None:
    """Makes the system that each test copies, unless an earlier run has."""
    assert os.geteuid() == 0, "only root can make a bare system and enter it"
    if not PRISTINE.exists():
        unfinished = PRISTINE.with_name(f"{PRISTINE.name}.{os.getpid()}")
        # In a mount namespace, so that nothing stays mounted if it is interrupted.
        command = ["unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm"]
        subprocess.run([*command, unfinished], check=True)
        unfinished.rename(PRISTINE)


class BareSystem:
    """It shares this machine's network, so it reaches the tests' servers on loopback."""

    def __init__(self, root: Path) -> None:
        bootstrap()
        self.root = root
        subprocess.run(["cp", "--archive", PRISTINE, root], check=True)
        shutil.copy("/etc/resolv.conf", root / "etc")
        (root / "job").mkdir()
        os.chown(root / "job", NOBODY, NOBODY)
        self.shell("apt-get update")

    def _entrance(self, user: int, *variables: str) -> list[str]:
        """What to put before a command to run it inside, in /job."""
        place = ["--mount-proc", f"--root={self.root}", "--wd=/job"]
        identity = [f"--setuid={user}", f"--setgid={user}"]
        return ["unshare", *place, *identity, "env", "-i", f"PATH={PATH}", *variables]

    def shell(self, script: str, succeeds: bool = True) -> str:
        """Runs it as root, and returns all that it printed."""
        proxy = f"http_proxy={os.environ.get('http_proxy', '')}"
        entrance = self._entrance(0, "HOME=/root", "DEBIAN_FRONTEND=noninteractive", proxy)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        command = [*entrance, "sh", "-ec", script]
        done = subprocess.run(command, stderr=subprocess.STDOUT, text=True, check=False, **streams)
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout

    def install(self, *packages: str) -> None:
        self.shell(f"apt-get install --yes --no-install-recommends {shlex.join(packages)}")

    def bring(self, file: Argument) -> str:
        """Copies a file in, and returns its path there."""
        shutil.copy(file, self.root / "srv")
        return f"/srv/{Path(file).name}"

    def pawl(self) -> Pawl:
        """The `pawl` that is installed inside, run by a user without privileges."""
        pawl = Pawl(self.root / "job")
        pawl.binary = self.root / "enter-pawl"
        pawl.binary.write_text(f'#!/bin/sh\nexec {shlex.join(self._entrance(NOBODY))} pawl "$@"\n')
        pawl.binary.chmod(0o755)
        return pawl
