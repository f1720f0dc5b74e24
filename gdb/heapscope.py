"""gdb's `heapscope report`, `heapscope show` and `heapscope why`. Load it with `source heapscope.py`.

This file only describes the inferior and reads memory through gdb. The engine is the library that
bridge.h describes, so the answers are those of the heapscope program.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import gdb

LIBRARY = "libheapscope-gdb.so"
# Beside this script, in a build of this source tree, or in an installation wherever it was moved to.
LIBRARY_FOLDERS = (".", "../build", "../../libexec/heapscope", "../../lib/heapscope")
STOP, YES, NO = range(3)
# gdb's name for an architecture: its ELF machine, and the register that points to a thread's own data.
MACHINES = {"i386:x86-64": (62, "fs_base"), "aarch64": (183, "tpidr")}
# The events after which an analysis is out of date.
CHANGES = (
    "cont",
    "stop",
    "exited",
    "new_thread",
    "memory_changed",
    "register_changed",
    "inferior_call",
    "clear_objfiles",
)
OPTION_VALUES = {
    "--color": ("always", "auto", "never"),
    "--device": ("cpu", "cuda"),
    "--format": ("html", "json", "pprof", "snapshot", "text"),
    "--output": (),
    "--top": (),
}
FLAGS = ("--explain",)
OPTIONS_HELP = """

Options:
  --format FORMAT    text (the default), json, html, pprof or snapshot
  -o, --output FILE  write to FILE; a report's format follows its ending
  --top N            rows for each measure (default 10; 0 is all)
  --device NAME      count tensors on this device alone: cpu, cuda, cuda:1
  --explain          also list what the rules saw and let pass, with their reasons
  --color WHEN       auto (the default), always or never"""
WORD = re.compile(r"""(?:'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\S)+""")

# What the callbacks of the present command have raised. Any of it stops the engine.
raised: list[BaseException] = []

IntPointer = ctypes.POINTER(ctypes.c_int)
Read = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_size_t, IntPointer)
Fetch = ctypes.CFUNCTYPE(None, ctypes.c_char_p, IntPointer)
Tick = ctypes.CFUNCTYPE(None, IntPointer)
Succeed = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)
Fail = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


class Thread(ctypes.Structure):
    _fields_ = (
        ("id", ctypes.c_int64),
        ("stack_pointer", ctypes.c_uint64),
        ("thread_pointer", ctypes.c_uint64),
    )


class Inferior(ctypes.Structure):
    _fields_ = (
        ("pid", ctypes.c_int64),
        ("core", ctypes.c_char_p),
        ("sysroot", ctypes.c_char_p),
        ("executable", ctypes.c_char_p),
        ("maps", ctypes.c_char_p),
        ("status", ctypes.c_char_p),
        ("command", ctypes.c_char_p),
        ("machine", ctypes.c_uint64),
        ("threads", ctypes.POINTER(Thread)),
        ("thread_count", ctypes.c_size_t),
        ("read", Read),
        ("fetch", Fetch),
        ("tick", Tick),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("argument_count", ctypes.c_int),
        ("arguments", ctypes.POINTER(ctypes.c_char_p)),
        ("allows_colour", ctypes.c_int),
        ("succeed", Succeed),
        ("fail", Fail),
    )


# The one inferior whose analysis the library may hold, which also keeps its callbacks alive.
analysed: dict[tuple[object, ...], Inferior] = {}


@functools.cache
def engine() -> ctypes.PyDLL:
    here = Path(__file__).parent
    chosen = os.environ.get("HEAPSCOPE_GDB_LIBRARY")
    for path in [Path(chosen)] if chosen else [here / folder / LIBRARY for folder in LIBRARY_FOLDERS]:
        if path.is_file():
            return ctypes.PyDLL(str(path.resolve()))
    raise gdb.GdbError(
        f"heapscope: cannot find {chosen or LIBRARY}\n"
        "Build heapscope with ./bootstrap, or set HEAPSCOPE_GDB_LIBRARY to the library's path."
    )


def ask(command: str) -> str:
    return str(gdb.execute(command, to_string=True))


@contextlib.contextmanager
def remote_file(path: str) -> Iterator[Path | None]:
    with tempfile.TemporaryDirectory(prefix="heapscope-") as folder:
        copy: Path | None = Path(folder, "file")
        quoted = " ".join(re.sub(r"([^\w/.])", r"\\\1", str(name)) for name in (path, copy))
        try:
            # A line break would start another gdb command.
            if not path.isprintable():
                raise gdb.error(path)
            ask(f"remote get {quoted}")
        except gdb.error:
            copy = None
        yield copy


def remote_text(pid: int, name: str) -> bytes:
    with remote_file(f"/proc/{pid}/{name}") as copy:
        return copy.read_bytes() if copy else b""


def read_memory(address: int, out: int, size: int, answer: Any) -> None:
    try:
        memory = gdb.selected_inferior().read_memory(address, size)
    except gdb.MemoryError:
        answer[0] = NO
    else:
        ctypes.memmove(out, (ctypes.c_char * size).from_buffer(memory), size)
        answer[0] = STOP if raised else YES


def fetch_file(path: bytes, file: Any) -> None:
    with remote_file(os.fsdecode(path)) as copy:
        if copy:
            file[0] = os.open(copy, os.O_RDONLY)


def tick(answer: Any) -> None:
    # Evaluating anything makes gdb look for a Ctrl-C that its own handler took.
    gdb.parse_and_eval("0")
    answer[0] = STOP if raised else YES


def register(frame: gdb.Frame, name: str) -> int:
    try:
        return int(frame.read_register(name)) % 2**64
    except (ValueError, gdb.error):
        return 0


def describe_threads(process: gdb.Inferior, described: Inferior) -> None:
    selected_thread, selected_frame = gdb.selected_thread(), gdb.selected_frame()
    described.machine, thread_register = MACHINES.get(selected_frame.architecture().name(), (0, "tp"))
    threads = []
    try:
        for thread in sorted(process.threads(), key=lambda thread: thread.num):
            with contextlib.suppress(gdb.error):
                thread.switch()
                frame = gdb.newest_frame()
                threads.append(
                    Thread(thread.ptid[1], register(frame, "sp"), register(frame, thread_register))
                )
    finally:
        selected_thread.switch()
        selected_frame.select()
    described.threads = (Thread * len(threads))(*threads)
    described.thread_count = len(threads)


def describe_remote(pid: int, described: Inferior) -> None:
    described.maps = remote_text(pid, "smaps") or remote_text(pid, "maps")
    if not described.maps:
        raise gdb.GdbError(
            f"heapscope: the remote side does not serve /proc/{pid}/maps\nUse gdbserver there."
        )
    described.status = remote_text(pid, "status")
    described.command = remote_text(pid, "cmdline").replace(b"\0", b" ").rstrip()


def describe_inferior() -> Inferior:
    process = gdb.selected_inferior()
    if not process.threads():
        raise gdb.GdbError(
            "heapscope: there is no process or core\nUse `attach PID`, `run` or `core-file FILE`."
        )
    if any(thread.is_running() for thread in process.threads()):
        raise gdb.GdbError("heapscope: the process is running\nStop all its threads with `interrupt -a`.")
    described = Inferior(pid=process.pid, read=Read(read_memory), fetch=Fetch(fetch_file), tick=Tick(tick))
    sysroot = gdb.parameter("sysroot")
    if sysroot and Path(sysroot).is_dir():
        described.sysroot = os.fsencode(sysroot)
    stack = ask("maintenance print target-stack")
    if "- core (" in stack:
        name = re.search(r"^Local core dump file:\s+`(.*)',\s+file type", ask("info files"), re.MULTILINE)
        if not name:
            raise gdb.GdbError(
                "heapscope: gdb does not tell the core's file name\nUse `heapscope core FILE`."
            )
        described.core = os.fsencode(name[1])
        executable = gdb.current_progspace().filename
        described.executable = os.fsencode(executable) if executable else None
        return described
    if re.search(r"- (extended-)?remote \(", stack):
        describe_remote(process.pid, described)
    describe_threads(process, described)
    return described


def forget_analysis(_event: object = None) -> None:
    if analysed:
        engine().hs_gdb_forget()
        analysed.clear()


def current_inferior() -> Inferior:
    """The selected inferior. While it has not changed, the library keeps its analysis."""
    process = gdb.selected_inferior()
    key = (process.num, process.pid, gdb.parameter("sysroot"), gdb.current_progspace().filename)
    if key not in analysed:
        # The library's analysis may also be that of a copy of this script that was sourced earlier.
        engine().hs_gdb_forget()
        analysed.clear()
        analysed[key] = describe_inferior()
    return analysed[key]


@contextlib.contextmanager
def callback_errors_raised() -> Iterator[None]:
    """ctypes drops what a callback raises, Ctrl-C included. This raises the first of those afterwards."""
    previous = sys.unraisablehook
    raised.clear()
    sys.unraisablehook = lambda unraisable: raised.append(unraisable.exc_value or unraisable.exc_type())
    try:
        yield
    finally:
        sys.unraisablehook = previous
    if raised:
        forget_analysis()
        raise raised[0]


def unquote(word: str) -> str:
    return word[1:-1] if re.fullmatch(r"""'[^']*'|"[^"]*\"""", word) else word


def split_arguments(text: str) -> tuple[list[str], str]:
    """The options, and the rest as it was typed: a path or an expression keeps its quotes."""
    options: list[str] = []
    rest: list[str] = []
    words = iter(WORD.findall(text))
    for word in words:
        if word == "--":
            rest += words
        elif re.match(r"--?[a-z]", word):
            takes_value = word == "-o" or any(name.startswith(word) for name in OPTION_VALUES)
            name, equals, value = word.partition("=")
            given = [name + equals + unquote(value), *([next(words, "")] if takes_value else [])]
            options += [os.path.expanduser(unquote(part)) for part in given if part]
        else:
            rest.append(word)
    return options, unquote(" ".join(rest))


class Heapscope(gdb.Command):
    """Name the Python variables that hold a PyTorch process's memory.
    These commands read a live process, a core or a remote process, and never run code in it."""

    def __init__(self) -> None:
        super().__init__("heapscope", gdb.COMMAND_DATA, prefix=True)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError(
                f"heapscope: there is no command '{argument.split()[0]}'; try `help heapscope`"
            )
        gdb.execute("help heapscope")


class Subcommand(gdb.Command):
    name = ""
    operand = ""
    known_paths: ClassVar[list[str]] = []

    def __init__(self, summary: str, details: str) -> None:
        usage = f"Usage: heapscope {self.name} [OPTIONS] {self.operand}".rstrip()
        self.__doc__ = f"{summary}\n{usage}\n\n{details}{OPTIONS_HELP}"
        super().__init__(f"heapscope {self.name}", gdb.COMMAND_DATA)

    def operand_words(self, operand: str) -> list[str]:
        return ["--", operand] if operand else []

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        options, operand = split_arguments(argument)
        if {"-h", "--help"} & {*options}:
            gdb.write(f"{self.__doc__}\n")
            return
        if bool(operand) != bool(self.operand):
            problem = f"does not expect '{operand}'" if operand else f"needs {self.operand}"
            raise gdb.GdbError(f"heapscope: `{self.name}` {problem}")
        try:
            gdb.write(self.run([*options, *self.operand_words(operand)], from_tty))
        except (gdb.error, OSError) as error:
            raise gdb.GdbError(f"heapscope: {error}") from None

    def run(self, words: list[str], from_tty: bool) -> str:
        request = Request()
        outcome: list[bytes] = []
        arguments = [os.fsencode(word) for word in (self.name, *words)]
        request.argument_count = len(arguments)
        request.arguments = (ctypes.c_char_p * (len(arguments) + 1))(*arguments)
        request.allows_colour = from_tty and bool(gdb.parameter("style enabled"))
        request.succeed = Succeed(lambda output, paths: outcome.extend([output, paths]))
        request.fail = Fail(outcome.append)
        inferior = current_inferior()
        with callback_errors_raised():
            engine().hs_gdb_run(ctypes.byref(inferior), ctypes.byref(request))
        text, *paths = (part.decode(errors="replace") for part in outcome)
        if not paths:
            raise gdb.GdbError(text.rstrip())
        Subcommand.known_paths = paths[0].splitlines() or Subcommand.known_paths
        return text

    def complete(self, text: str, word: str | None) -> list[str] | int:
        *before, last = text.split(" ")
        if before and before[-1] in ("-o", "--output"):
            return int(gdb.COMPLETE_FILENAME)
        if before and before[-1] in OPTION_VALUES:
            choices = list(OPTION_VALUES[before[-1]])
        elif last.startswith("-") or not self.operand:
            choices = sorted([*OPTION_VALUES, *FLAGS])
        elif self.operand == "PATH":
            choices = Subcommand.known_paths
        else:
            return int(gdb.COMPLETE_EXPRESSION)
        # gdb replaces only what follows the last punctuation.
        return [choice[len(last) - len(word or "") :] for choice in choices if choice.startswith(last)]


class Report(Subcommand):
    name = "report"


class Show(Subcommand):
    name = "show"
    operand = "PATH"


class Why(Subcommand):
    name = "why"
    operand = "ADDRESS-OR-EXPRESSION"

    def operand_words(self, operand: str) -> list[str]:
        was_allowed = gdb.parameter("may-call-functions")
        ask("set may-call-functions off")
        try:
            value = gdb.parse_and_eval(operand)
            is_number = value.type.strip_typedefs().code in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_INT)
            place = value if is_number else value.address
            address = 0 if place is None else int(place) % 2**64
        finally:
            ask(f"set may-call-functions {'on' if was_allowed else 'off'}")
        if not address:
            raise gdb.GdbError(f"heapscope: '{operand}' gives no address")
        return [hex(address)]


def add_commands() -> None:
    for event in CHANGES:
        getattr(gdb.events, event).connect(forget_analysis)
    Heapscope()
    Report(
        "Report which variables hold tensor bytes, autograd graphs and other memory.",
        "It is the report of `heapscope attach`, for the selected inferior.",
    )
    Show(
        "Show what is in one holder, and every path that keeps it alive.",
        "PATH is as a report prints it, such as __main__.trainer.history['loss'].\n"
        "After a report, Tab completes it.",
    )
    Why(
        "Name the Python variables that keep an object alive.",
        "Give a PyObject, a TensorImpl, an autograd node or any address inside a CPU tensor's data:\n"
        "`heapscope why 0x7f12a0c03e80`, `heapscope why $rdi`, `heapscope why self`.\n"
        "An expression that would call a function in the process is refused.",
    )


if __name__ == "__main__":
    # gdb runs every script in one namespace, where a later script could replace these names.
    script = Path(__file__).resolve()
    exec(compile(script.read_bytes(), script, "exec"), {"__name__": "heapscope_gdb", "__file__": str(script)})
else:
    add_commands()
