"""A pipeline file, with its state directory and its Python code."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack

from pawl import _native
from pawl._directory import StateDirectory, StrPath
from pawl._failures import Failures, log
from pawl._functions import Function
from pawl._handlers import Handler
from pawl._program import Program
from pawl._run import Run


class RunOptions(TypedDict, total=False):
    """As the options of `pawl run`."""

    rebuild: Iterable[str]
    remove: Iterable[str]
    listen: str | int
    token: str
    repeat_calls: bool
    skip_lost_files: bool


def _names(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


class Pipeline(StateDirectory):
    """Each run reads the file anew. `settings` override its SET statements."""

    def __init__(
        self,
        file: StrPath,
        *,
        state: StrPath | None = None,
        handlers: Iterable[Handler] = (),
        functions: Iterable[Function[..., Any]] = (),
        settings: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(state)
        self.file = Path(file).absolute()
        self._program = Program(handlers, functions, settings)

    def check(self) -> str:
        """Validates the pipeline, and describes its plan. Changes nothing."""
        return _native.check(self._open()[0])

    def run(self, *, once: bool = False, **options: Unpack[RunOptions]) -> None:
        """Runs or resumes the pipeline, and follows its sources until Ctrl-C.

        With `once`, it returns when the input that is there now is processed, checkpointed and
        delivered.
        """
        Run(*self._prepare(options), once=once).wait()

    def start(self, **options: Unpack[RunOptions]) -> Run:
        """Recovers, and then follows the sources in the background."""
        run = Run(*self._prepare(options), once=False)
        run._await_start()
        return run

    def _open(self) -> tuple[_native.Pipeline, Failures]:
        pipeline = _native.open_file(os.fsencode(self.file), bytes(self.state))
        return pipeline, self._program.add_to(pipeline)

    def _prepare(self, options: RunOptions) -> tuple[_native.Pipeline, Failures, str | None]:
        if unknown := options.keys() - RunOptions.__optional_keys__:
            raise TypeError(f"a run has no option {min(unknown)!r}")
        pipeline, failures = self._open()
        for name in _names(options.get("rebuild", ())):
            _native.rebuild(pipeline, name)
        for name in _names(options.get("remove", ())):
            _native.remove(pipeline, name)
        if options.get("repeat_calls"):
            _native.repeat_calls(pipeline)
        if options.get("skip_lost_files"):
            _native.skip_lost_files(pipeline)
        url = None
        if (address := options.get("listen")) is not None:
            token = options.get("token") or os.environ.get("PAWL_LISTEN_TOKEN")
            url = _native.listen(pipeline, str(address), token)
            log.info("listening at %s", url)
        return pipeline, failures, url
