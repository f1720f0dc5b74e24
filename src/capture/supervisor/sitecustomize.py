"""The start-up hook of `heapscope run`, which `--no-hook` leaves out.

It tells the supervisor that this Python has started, and waits for a capture when an out-of-memory exception
is about to end it. It imports next to nothing, and passes over every failure of its own.
"""

import _thread
import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FOLDER = os.path.dirname(__file__)
_SOCKET = os.path.join(_FOLDER, "socket")
_GREETING_SECONDS = 2.0
_CAPTURE_SECONDS = 120.0
_MOST_CAUSES = 1000
_MOST_CHARACTERS = 300
_PHRASES = ("out of memory", "can't allocate memory", "not enough memory", "std::bad_alloc", "_ALLOC_FAILED")

# Given back when memory has run out, so that there is some with which to say so.
_reserve = [bytes(1 << 16)]
_reported: "list[int]" = []


def _tell(message: bytes, seconds: float) -> None:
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
            text = cause.args[0] if cause.args and isinstance(cause.args[0], str) else ""
            line = text[:_MOST_CHARACTERS].partition("\n")[0]
            words = f"failed {id(cause):x} {type(cause).__name__}{': ' if line else ''}{line}"
            _tell(words.encode(errors="replace"), _CAPTURE_SECONDS)
    except Exception:
        pass


class _Watched:
    """Stands in for a built-in function. Like one, it does not turn into a method in a class."""

    def __init__(self, function: "Callable[..., Any]", find_error: "Callable[..., object]") -> None:
        self.__wrapped__ = function
        self.__module__ = function.__module__
        self.__name__ = self.__qualname__ = getattr(function, "__name__", "hook")
        self._find_error = find_error

    def __call__(self, *arguments: "Any") -> "Any":
        _report(self._find_error(*arguments))
        return self.__wrapped__(*arguments)

    def __reduce__(self) -> str:
        return self.__name__


def _at_exit() -> None:
    """For a script whose own excepthook does not call ours. At a prompt the error may be long past."""
    if not hasattr(sys, "ps1"):
        _report(getattr(sys, "last_value", None))


def _install() -> None:
    atexit.register(_at_exit)
    sys.excepthook = _Watched(sys.excepthook, lambda *details: details[1] if details[1:] else None)
    # Hydra and torch.multiprocessing.spawn catch the exception, print it and exit.
    sys.exit = _Watched(
        sys.exit, lambda *status: sys.exc_info()[1] if status not in ((), (0,), (None,)) else None
    )
    # threading takes its hook from _thread when it is first imported.
    threading = sys.modules.get("threading")
    owner, name = (threading, "excepthook") if threading else (_thread, "_excepthook")
    setattr(owner, name, _Watched(getattr(owner, name), lambda details: details.exc_value))
    _tell(b"started", _GREETING_SECONDS)


def _start() -> None:
    """Steps aside for the sitecustomize that this one hides, then wraps any hooks that it set."""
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
