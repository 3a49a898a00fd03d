"""Takes one run through its faults, and counts those that strike."""

import signal
import time
from collections import Counter
from collections.abc import Callable

from support.disk import Disk
from support.pawl import DEADLINE_SECONDS, Pawl, Result
from torture.schedule import CODES, CRASHES, ERRORS, Fault, Run

POLL_SECONDS = 0.005
# These only decide when the next input or fault comes. No check depends on them.
IDLE_SECONDS = 0.06
RETRY_SECONDS = 0.4
START_SECONDS = 1.5
# After so many, a fault whose place is quiet gives way to the next.
STALE_OPERATIONS = 60
IN_RECOVERY = "in recovery"


class Runner:
    def __init__(self, pawl: Pawl, disk: Disk, run: Run, feed: Callable[[], None]) -> None:
        self.pawl, self.disk, self.run, self.feed = pawl, disk, run, feed
        self.counts: Counter[str] = Counter()
        self.story: list[str] = []
        self._waiting = list(run.faults)
        self._armed: Fault | None = None
        self._has_struck = False
        self._armed_at = self._idle_times = 0
        self._pieces = run.pieces
        self._is_up = self._was_stopped = False

    def go(self, arguments: list[str], has_checkpoint: bool) -> Result:
        """Without a checkpoint, the log does not tell when recovery ends."""
        self._has_checkpoint = has_checkpoint
        while self._pieces and (self.run.once or self._pieces == self.run.pieces):
            self._feed()
        self._advance()
        self._process = self.pawl.spawn("run", "pipeline.sql", *self.run.arguments, *arguments)
        self._watch()
        result = self._process.wait(expect=None)
        self._note_strike()
        self._disarm()
        self._check_exit(result)
        while self._pieces:
            self._feed()
        return result

    def _feed(self) -> None:
        self._pieces -= 1
        self.feed()

    def _watch(self) -> None:
        began = active_at = time.monotonic()
        moment = self.disk.now
        while self._process.running:
            time.sleep(POLL_SECONDS)
            now = time.monotonic()
            assert now - began < DEADLINE_SECONDS, (
                f"the run does not finish:\n{self._process.stderr}\n{self.pawl.status()}"
            )
            if moment != self.disk.now:
                moment, active_at = self.disk.now, now
                self._is_up = self._is_up or self._has_recovered()
                self._note_strike()
                self._advance()
            elif now - active_at > self._patience() and not self._was_stopped:
                active_at = now
                self._on_idle()

    def _patience(self) -> float:
        if not self._is_up:
            return START_SECONDS
        return RETRY_SECONDS if self._has_struck else IDLE_SECONDS

    def _on_idle(self) -> None:
        """A run that follows its input gets more, and at last a stop or its crash."""
        if not self._is_up:
            self._is_up = self._has_recovered() or self._answers()
            self._advance()
        elif self._pieces:
            self._idle_times += 1
            self._advance()
            self._feed()
        elif not self.run.once:
            self._was_stopped = True
            crash = self.run.faults[-1]
            if crash.kind in CRASHES and self.run.cut_seed % 2:
                self._note_strike()
                self._disarm()
                self._process.popen.kill()
                if self._process.popen.wait() == -signal.SIGKILL and not self.has_crashed:
                    self._count(crash.kind, "while idle")
            else:
                self._process.popen.terminate()

    def _has_recovered(self) -> bool:
        return "resuming from checkpoint" in self._process.stderr

    def _answers(self) -> bool:
        status = self.pawl.command("status", expect=None).stdout
        return any(state in status.partition("\n")[0] for state in ("running", "loading"))

    def _advance(self) -> None:
        if self._armed and self._waiting:
            is_stale = self.disk.now - self._armed_at > STALE_OPERATIONS
            if is_stale or self._idle_times > 2 or self.disk.count >= self._armed.times:
                self._disarm()
        if self._armed or not self._waiting:
            return
        if self._is_up or not self._waiting[0].waits_for_recovery:
            self._armed = fault = self._waiting.pop(0)
            self._armed_at, self._idle_times = self.disk.now, 0
            self.disk.arm(CODES[fault.kind], fault.after, fault.times, fault.only)

    def _disarm(self) -> None:
        self.disk.clear()
        self._note_strike()
        self._armed, self._has_struck = None, False

    def _note_strike(self) -> None:
        if self._armed and not self._has_struck and self.disk.count:
            self._has_struck = True
            self._count(self._armed.kind, " ".join(f"[{name}]" for name in self.disk.failed()))

    def _count(self, kind: str, where: str) -> None:
        self.counts[kind] += 1
        self.story.append(f"{kind} {where}")
        if self._has_checkpoint and not self._has_recovered():
            self.counts[IN_RECOVERY] += 1

    @property
    def has_crashed(self) -> bool:
        return any(self.counts[kind] for kind in CRASHES)

    @property
    def met_errors(self) -> bool:
        return any(self.counts[kind] for kind in ERRORS)

    def _check_exit(self, result: Result) -> None:
        """An error of the disk may end only a run that was told to stop."""
        may_give_up = self._was_stopped or self.run.settings["on_persist_error"] == "stop"
        allowed = {0, 1} if may_give_up and self.met_errors else {0}
        allowed = {-signal.SIGKILL} if self.has_crashed else allowed
        assert result.returncode in allowed, f"exit status {result.returncode}:\n{result.stderr}"
