"""The start-up hook of `heapscope run`, which `--no-hook` leaves out. sitecustomize.py runs it.

It tells the supervisor that this Python has started, and waits for a capture when an out-of-memory exception
is about to end it, or when torch's CUDA allocator gives up. It imports next to nothing, and passes over every
failure of its own.
"""

import _thread
import atexit
import builtins
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FOLDER = os.path.dirname(__file__)
_SOCKET = os.path.join(_FOLDER, "socket")
_START_SECONDS = 2.0
_CAPTURE_SECONDS = 120.0
_MOST_CAUSES = 1000
_MOST_CHARACTERS = 4000
# In lower case, with spaces for underscores.
_PHRASES = (
    "out of memory",
    "outofmemory",
    "out of device memory",
    "out of host memory",
    "allocate memory",
    "not enough memory",
    "std::bad alloc",
    " alloc failed",
    " allocation failed",
    "failed to cuda calloc",
    "failed to cuda malloc",
    "failed to cuda host alloc",
    "allocate shared memory",
    "insufficient shared memory",
    "out of shared memory",
    "unable to write to file </torch ",
    "unable to resize file </torch ",
)
_ENOMEM = 12
# A job may catch any number of GPU errors. It waits for a copy at the first from each of a few places in its
# script, and beyond that for no more than this share of its time.
_MOST_GPU_PLACES = 3
_GPU_WAITING_SHARE = 0.02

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
    words = text.lower().replace("_", " ") if isinstance(text, str) else ""
    return any(phrase in words for phrase in _PHRASES)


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


class _GpuWatch:
    """An import finder that finds nothing. Once torch is imported, it observes the allocator."""

    def __init__(self) -> None:
        self.is_copied = False  # The supervisor was asked for a copy at the latest failure.
        self.places: set[object] = set()
        self.started_at = time.monotonic()
        self.waited = 0.0
        self._has_seen_torch = False

    def find_spec(self, *_: object, **__: object) -> None:
        if self._has_seen_torch:
            return
        try:
            queue = vars(sys.modules["torch.cuda"]).get("_lazy_call") if "torch.cuda" in sys.modules else None
            if queue:
                self._has_seen_torch = True
                queue(self._attach)
        except Exception:
            pass

    @staticmethod
    def _attach() -> None:
        """torch calls this when it starts CUDA. Only its own allocator accepts an observer."""
        try:
            torch = sys.modules["torch"]
            # Before 2.1 the allocator keeps its lock while an observer waits for the GIL, which can deadlock.
            if tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 1):
                torch._C._cuda_attach_out_of_memory_observer(_observe_gpu)
        except Exception:
            pass


_gpu = _GpuWatch()


def _place_in_script() -> object:
    """The script's two outermost running lines. A search and the run after it differ in these."""
    lines = []
    frame: Any = sys._current_frames().get(sys.modules["threading"].main_thread().ident)
    while frame:
        if frame.f_globals.get("__name__") in ("__main__", "__mp_main__"):
            lines.append(frame.f_lineno)
        frame = frame.f_back
    return tuple(lines[-2:])


def _observe_gpu(device: int, size: int, limit: int, free: int) -> None:
    """The allocator calls this before it raises. The analysis knows its frame by this name."""
    try:
        _gpu.is_copied = False
        now = time.monotonic()
        place = _place_in_script() if len(_gpu.places) < _MOST_GPU_PLACES else None
        if place is not None and place not in _gpu.places:
            _gpu.places.add(place)
        elif _gpu.waited > (now - _gpu.started_at) * _GPU_WAITING_SHARE:
            return
        try:
            _send(f"gpu {device} {size} {limit} {free}".encode(), _CAPTURE_SECONDS)
            _gpu.is_copied = True
        finally:
            _gpu.waited += time.monotonic() - now
    except Exception:
        pass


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
            if _gpu.is_copied and " out of memory. Tried to allocate " in line:
                words = f"after-gpu {words}"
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
    sys.meta_path.insert(0, _gpu)
    os.register_at_fork(after_in_child=_watch_process)
    if "--multiprocessing-fork" in sys.argv:
        __import__("multiprocessing")
        _watch_process()
    _send(b"started", _START_SECONDS)


_install()
