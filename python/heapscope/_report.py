"""Dumps, and the reports that are made from them."""

from __future__ import annotations

import html
import json
import operator
import os
import stat
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

from ._program import HeapscopeError, run, run_on_self
from ._query import Query

FileName = Union[str, "os.PathLike[str]"]


class Dump:
    """An open core or dump. It stays readable after its name is gone, until nothing refers to it."""

    def __init__(self, path: FileName) -> None:
        try:
            # O_NONBLOCK keeps a FIFO from hanging the caller.
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise HeapscopeError(f"heapscope: cannot open {os.fsdecode(path)}: {error.strerror}") from None
        weakref.finalize(self, os.close, self.descriptor)
        self.name = os.fsdecode(path)
        if not stat.S_ISREG(os.fstat(self.descriptor).st_mode):
            raise HeapscopeError(f"heapscope: {self.name} is not a file: give a core or a dump")

    @classmethod
    def of_process(cls, pid: int | None) -> Dump:
        with tempfile.TemporaryDirectory(prefix="heapscope-") as folder:
            return cls(dump(Path(folder, "dump"), pid))


def start_query(dumps: Sequence[Dump], options: Sequence[str] = ()) -> Query:
    return Query([(each.descriptor, each.name) for each in dumps], options)


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def view_options(top: int, device: object, explain: bool) -> list[str]:
    return [
        "--top",
        str(top),
        *(["--device", str(device)] if device else []),
        *(["--explain"] if explain else []),
    ]


class Report(Mapping[str, Any]):
    """One moment of a process: a mapping of the JSON report's fields, whose ``str()`` is the text report.

    All of its views come from one analysis. It keeps its dump open for `diff`, until it is collected.
    """

    def __init__(self, source: Dump, query: Query, options: Sequence[str]) -> None:
        self._dump = source
        self._html = query.ask("report", "--format", "html", *options)
        self._text = query.ask("report", *options)
        self.data: dict[str, Any] = json.loads(query.ask("report", "--format", "json", *options))

    def html(self) -> str:
        """The interactive view, as one self-contained page."""
        return self._html

    def __getitem__(self, field: str) -> Any:
        return self.data[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<heapscope.Report of pid {self['process']['pid']}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the page's script cannot reach the notebook.
        return (
            '<iframe sandbox="allow-scripts" title="heapscope report" '
            f'style="width:100%;height:720px;border:0" srcdoc="{html.escape(self.html())}"></iframe>'
        )


def report_on(dumps: Sequence[Dump], view: Sequence[str], options: Sequence[str] = ()) -> Report:
    with start_query(dumps, options) as query:
        return Report(dumps[-1], query, view)


def dump(path: FileName, pid: int | None = None) -> Path:
    """Saves a process, by default this one, for `open`, `diff` and ``heapscope core``. Returns the path."""
    saved = Path(path).absolute()
    target = os.getpid() if pid is None else pid
    runner = run_on_self if target == os.getpid() else run
    runner(["dump", "-o", str(saved), "--", str(target)])
    return saved


def report(pid: int | None = None, *, top: int = 10, device: object = None, explain: bool = False) -> Report:
    """Inspects a process, by default this one. `top` (0 for all rows) and the rest are as in the program."""
    return report_on([Dump.of_process(pid)], view_options(top, device, explain))


def diff(
    old: Report | FileName,
    new: Report | FileName,
    *later: Report | FileName,
    top: int = 10,
    device: object = None,
    explain: bool = False,
) -> Report:
    """What grew between reports or dump files of one process, oldest first."""
    dumps = []
    for look in (old, new, *later):
        if not isinstance(look, (Report, str, os.PathLike)):
            raise TypeError(f"diff takes a Report or a dump's path, not {type(look).__name__}")
        dumps.append(look._dump if isinstance(look, Report) else Dump(look))
    return report_on(dumps, view_options(top, device, explain))
