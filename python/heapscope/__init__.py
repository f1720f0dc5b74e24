"""Names the variable that holds a PyTorch job's memory: ``print(heapscope.report())``.

This package only runs the heapscope program, which pauses the process briefly and never writes to it.
"""

from __future__ import annotations

import html
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ._program import HeapscopeError, run, run_on_self
from ._query import Query

__all__ = ["HeapscopeError", "Report", "dump", "report"]

_FORMATS = ("html", "text", "json")


class Report(Mapping[str, Any]):
    """One moment of a process: a mapping of the JSON report's fields, whose ``str()`` is the text report.

    It is made by `report`. All of its views come from one analysis of one dump.
    """

    def __init__(self, dump_path: Path, options: list[str]) -> None:
        with dump_path.open("rb") as file, Query([file.fileno()]) as query:
            self._views = {form: query.ask("report", "--format", form, *options) for form in _FORMATS}
        self.data: dict[str, Any] = json.loads(self._views.pop("json"))

    def html(self) -> str:
        """The interactive view, as one self-contained page."""
        return self._views["html"]

    def __getitem__(self, field: str) -> Any:
        return self.data[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def __str__(self) -> str:
        return self._views["text"]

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


def dump(path: str | os.PathLike[str], pid: int | None = None) -> Path:
    """Saves a process, by default this one, for ``heapscope core`` and ``diff``. Returns the path."""
    saved = Path(path).absolute()
    target = os.getpid() if pid is None else pid
    runner = run_on_self if target == os.getpid() else run
    runner(["dump", str(target), "-o", str(saved)])
    return saved


def report(pid: int | None = None, *, top: int = 10, device: str | None = None) -> Report:
    """Inspects a process, by default this one. `top` (0 for all rows) and `device` are as in the program."""
    options = ["--top", str(top), *(["--device", device] if device else [])]
    with tempfile.TemporaryDirectory(prefix="heapscope-") as folder:
        return Report(dump(Path(folder, "dump"), pid), options)
