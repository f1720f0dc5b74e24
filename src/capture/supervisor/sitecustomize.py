"""The start-up hook of `heapscope run`, which `--no-hook` leaves out.

It tells the supervisor that this Python has started, and waits for a capture when an out-of-memory exception
is about to end it. It imports next to nothing, and passes over every failure of its own.
"""

import _thread
import atexit
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FOLDER = os.path.dirname(__file__)
_SOCKET = os.path.join(_FOLDER, "socket")
_START_SECONDS = 2.0
_CAPTURE_SECONDS = 120.0
_MOST_CAUSES = 1000
_MOST_CHARACTERS = 300
_PHRASES = ("out of memory", "allocate memory", "not enough memory", "std::bad_alloc", "_ALLOC_FAILED")
_ENOMEM = 12

# Freed when memory has run out, so that reporting the error can still allocate.
_reserve = [bytes(1 << 16)]
_reported: "list[int]" = []


def _send(message: bytes, seconds: float) -> None:
    """Waits until the supervisor hangs up, which it also does by dying."""
    import _socket

    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        connection.settimeout(seconds)
        connection.connect(_SOCKET)
        connection.send(message, _socket.MSG_NOSIGNAL)
        connection.recv(1)
    finally:
        connection.close()


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or any(k.__name__ == "OutOfMemoryError" for k in type(error).__mro__):
        return True
    if isinstance(error, OSError):
        return error.errno == _ENOMEM
    text = error.args[0] if isinstance(error, RuntimeError) and error.args else None
    return isinstance(text, str) and any(phrase in text for phrase in _PHRASES)


def _find_cause(error: object) -> "BaseException | None":
    pending = [error]
    for _ in range(_MOST_CAUSES):
        if not pending:
            break
        each = pending.pop(0)
        if isinstance(each, BaseException):
            if _is_out_of_memory(each):
                return each
            members = getattr(each, "exceptions", ())
            pending += [each.__cause__, each.__context__, *(members if isinstance(members, tuple) else ())]
    return None


def _report(error: object) -> None:
    if error is None or _reported == [os.getpid()]:
        return
    try:
        _reserve.clear()
        cause = _find_cause(error)
        if cause is not None:
            _reported[:] = [os.getpid()]
            text = next((each for each in cause.args if isinstance(each, str)), "")
            line = text[:_MOST_CHARACTERS].partition("\n")[0]
            words = f"failed {id(cause):x} {type(cause).__name__}{': ' if line else ''}{line}"
            _send(words.encode(errors="replace"), _CAPTURE_SECONDS)
    except Exception:
        pass


class _Watched:
    """Stands in for a built-in function. Like one, it does not turn into a method in a class."""

    def __init__(self, owner: "Any", name: str, find_error: "Callable[..., object]") -> None:
        self.__wrapped__ = getattr(owner, name)
        self.__doc__ = self.__wrapped__.__doc__
        self.__module__ = getattr(owner, "__name__", __name__)
        self.__name__ = self.__qualname__ = name
        self._find_error = find_error

    def __call__(self, *arguments: "Any", **keywords: "Any") -> "Any":
        _report(self._find_error(*arguments, *keywords.values()))
        return self.__wrapped__(*arguments, **keywords)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> str:
        return self.__name__


def _watch(owner: object, name: str, find_error: "Callable[..., object]") -> None:
    watched = _Watched(owner, name, find_error)
    # Libraries compare sys.excepthook with sys.__excepthook__ to see whether the user has set one.
    for alias in (name, f"__{name}__"):
        if getattr(owner, alias, None) is watched.__wrapped__:
            setattr(owner, alias, watched)


def _error_behind_exit(*status: object) -> object:
    return sys.exc_info()[1] if status not in ((), (0,), (None,)) else None


def _error_of_process(_: object) -> object:
    return sys.exc_info()[1] if sys._getframe(2).f_code.co_name == "_bootstrap" else None


def _watch_process() -> None:
    """A multiprocessing.Process calls no hook when it fails, but looks up its name for the traceback."""
    base = getattr(sys.modules.get("multiprocessing.process"), "BaseProcess", None)
    name = getattr(base, "name", None)
    if base and isinstance(name, property) and not isinstance(name.fget, _Watched):
        base.name = name.getter(_Watched(name, "fget", _error_of_process))


def _at_exit() -> None:
    """For a script whose own excepthook does not call ours. At a prompt the error may be long past."""
    if not hasattr(sys, "ps1"):
        _report(getattr(sys, "last_value", None))


def _install() -> None:
    atexit.register(_at_exit)
    _watch(sys, "excepthook", lambda *details: details[1] if details[1:] else None)
    # Hydra and torch.multiprocessing.spawn catch the exception, print it and exit.
    for owner, name in ((sys, "exit"), (builtins, "exit"), (builtins, "quit")):
        _watch(owner, name, _error_behind_exit)
    # threading takes its hook from _thread when it is first imported.
    threading = sys.modules.get("threading")
    owner, name = (threading, "excepthook") if threading else (_thread, "_excepthook")
    _watch(owner, name, lambda details: details.exc_value)
    os.register_at_fork(after_in_child=_watch_process)
    if "--multiprocessing-fork" in sys.argv:
        __import__("multiprocessing")
        _watch_process()
    _send(b"started", _START_SECONDS)


def _start() -> None:
    """Runs the sitecustomize that this one hides, then wraps any hooks that it set."""
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)
        try:  # noqa: SIM105
            _install()
        except Exception:
            pass


_start()
