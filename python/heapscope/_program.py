"""Finds the heapscope program, and runs it safely from a process that it may pause."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.metadata
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

PR_SET_PTRACER = 0x59616D61
YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
YAMA_ANCESTORS_ONLY = "1"

# A process has one tracer, and one exception from Yama.
_tracing_self = threading.Lock()


class HeapscopeError(RuntimeError):
    """No report or dump could be made. The message gives the cause and the remedy."""


def _renew_lock() -> None:
    global _tracing_self  # noqa: PLW0603
    _tracing_self = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


def _installed_programs() -> Iterator[Path]:
    site = Path(__file__).parent.parent
    yield site / "bin" / "heapscope"  # pip install --target
    for distribution in importlib.metadata.distributions(name="heapscope", path=[str(site)]):
        yield from (site / file for file in distribution.files or () if file.match("bin/heapscope"))


def find_program() -> str:
    """The one installed with this package comes before PATH, which in a notebook often lacks it."""
    found = (
        os.environ.get("HEAPSCOPE")
        or next((str(path) for path in _installed_programs() if path.is_file()), None)
        or shutil.which("heapscope")
    )
    if not found:
        raise HeapscopeError("the heapscope program is missing: reinstall, or set HEAPSCOPE to its path")
    return found


def _wait(child: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:
        raise HeapscopeError("heapscope's exit status was lost: do not ignore or handle SIGCHLD") from None
    except BaseException:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGTERM)
            os.waitpid(child, 0)
        raise


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def spawn(arguments: list[str], descriptors: dict[int, int], **options: Any) -> int:
    """Starts the program, and returns its pid. `descriptors` maps the child's numbers to ours."""
    program = find_program()
    # A fork of a huge process is slow, may be refused, and runs the fork handlers of its libraries.
    try:
        return os.posix_spawnp(
            program,
            [program, *arguments],
            {**os.environ, "NO_COLOR": "1"},
            file_actions=[(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in descriptors.items()],
            setsigdef=[signal.SIGPIPE, signal.SIGTERM],
            setsigmask=[],
            **options,
        )
    except OSError as error:
        raise HeapscopeError(f"cannot run {program}: {error.strerror}") from error


def finish(child: int, errors: IO[bytes]) -> None:
    """Waits for the program, and raises if it failed. `errors` is its standard error."""
    status = _wait(child)
    if status < 0:
        raise HeapscopeError(f"heapscope was ended by a signal: {signal.strsignal(-status)}")
    if status:
        raise HeapscopeError(_text_of(errors).strip() or f"heapscope exited with status {status}")


def run(arguments: list[str]) -> str:
    """Returns the program's output."""
    # These are files, because a paused process cannot empty a pipe.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        finish(spawn(arguments, {1: output.fileno(), 2: errors.fileno()}), errors)
        return _text_of(output)


def _yama_admits_ancestors_only() -> bool:
    try:
        return YAMA_SCOPE.read_text().strip() == YAMA_ANCESTORS_ONLY
    except OSError:
        return False


def _set_ptracer(pid: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))


def run_on_self(arguments: list[str]) -> str:
    """`run`, for a command that traces this process."""
    with _tracing_self:
        # Yama's exception cannot be read back, so it is left alone unless the program fails without it.
        try:
            return run(arguments)
        except HeapscopeError:
            if not _yama_admits_ancestors_only():
                raise
        # Naming ourselves admits our descendants, so the program is admitted before it starts.
        _set_ptracer(os.getpid())
        try:
            return run(arguments)
        finally:
            _set_ptracer(0)
