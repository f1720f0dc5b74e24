"""A `heapscope query` process: one analysis, many questions.

The analysis runs in a child process, so neither its memory nor a crash can harm the caller.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import socket
import tempfile
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from . import _program
from ._program import HeapscopeError


def _end(owner: int, child: int, files: contextlib.ExitStack) -> None:
    # A forked copy of the caller, such as a DataLoader worker, must not end the caller's child.
    if os.getpid() == owner:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            if os.waitpid(child, os.WNOHANG)[0] == 0:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    files.close()


class Query:
    """Asks about `dumps`: each an open descriptor, and its name for messages."""

    def __init__(self, dumps: Sequence[tuple[int, str]], options: Sequence[str] = ()) -> None:
        self._owner = os.getpid()
        self._lock = threading.Lock()
        with contextlib.ExitStack() as files:
            self._socket, theirs = map(files.enter_context, socket.socketpair())
            for end in (self._socket, theirs):
                end.setblocking(True)  # whatever socket.setdefaulttimeout says
            self._answers: IO[bytes] = files.enter_context(self._socket.makefile("rb"))
            self._errors = files.enter_context(tempfile.TemporaryFile())
            streams = {0: theirs.fileno(), 1: theirs.fileno(), 2: self._errors.fileno()}
            descriptors = [descriptor for descriptor, _ in dumps]
            # Numbers above all of these, so that no dup2 overwrites a descriptor that a later one needs.
            inherited = dict(enumerate(descriptors, max(*descriptors, *streams.values()) + 1))
            paths = [f"/proc/self/fd/{number}" for number in inherited]
            self._names = {path: name for path, (_, name) in zip(paths, dumps)}
            # In a process group of its own, it survives the Ctrl-C that interrupts a notebook's cell.
            self._child = _program.spawn(["query", *options, *paths], {**inherited, **streams}, setpgroup=0)
            theirs.close()
            self.close = weakref.finalize(self, _end, self._owner, self._child, files.pop_all())
        # If memory runs out, the kernel should kill the analysis and not the job.
        with contextlib.suppress(OSError):
            Path(f"/proc/{self._child}/oom_score_adj").write_text("1000")

    def __enter__(self) -> Query:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, *words: str) -> str:
        if os.getpid() != self._owner:
            raise HeapscopeError("this heap was opened by the parent process: open it again in this one")
        with self._lock:
            if not self.close.alive:
                raise HeapscopeError("this heap is closed")
            try:
                status, answer = self._exchange(json.dumps(words).encode() + b"\n")
            except BaseException:
                # The next question would get the rest of this answer.
                self.close()
                raise
        if status != b"ok":
            raise HeapscopeError(f"heapscope: {answer.strip()}")
        return answer

    def _exchange(self, question: bytes) -> tuple[bytes, str]:
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(question, socket.MSG_NOSIGNAL)
            status, _, length = self._answers.readline().partition(b" ")
            if length.endswith(b"\n") and len(answer := self._answers.read(int(length))) == int(length):
                return status, answer.decode(errors="replace")
        try:
            _program.finish(self._child, self._errors)
        except HeapscopeError as error:
            named = re.sub(r"/proc/self/fd/\d+", lambda path: self._names.get(path[0], path[0]), str(error))
            raise HeapscopeError(named) from None
        raise HeapscopeError("heapscope ended without an answer")
