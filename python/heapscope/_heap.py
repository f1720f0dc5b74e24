"""One heap that is analysed once, for a notebook's own questions."""

from __future__ import annotations

import json
import os
from typing import Any

from ._report import Dump, FileName, Report, start_query, view_options, whole_number


class Heap:
    """One moment of a process, made by `open`. Closing it frees the analysis; its answers stay valid."""

    def __init__(self, source: Dump, options: list[str]) -> None:
        self._dump = source
        self._query = start_query([source], options)
        try:
            # A file that cannot be analysed should fail here, and not at some later question.
            self._pid = json.loads(self._query.ask("report", "--format", "json", "--top", "1"))["process"][
                "pid"
            ]
        except BaseException:
            self.close()
            raise

    def report(self, *, top: int = 10, device: object = None, explain: bool = False) -> Report:
        """The report that ``heapscope core`` gives."""
        return Report(self._dump, self._query, view_options(top, device, explain))

    def tensors(self) -> list[dict[str, Any]]:
        """A dict for each tensor, ready for ``pandas.DataFrame``."""
        rows = [json.loads(line) for line in self._query.ask("tensors").split("\n") if line]
        for row in rows:
            row["shape"] = tuple(row["shape"])
        return rows

    def why(self, address: int | str) -> list[str]:
        """The paths that keep an object alive, the best name first.

        `address` is one from `tensors`, an ``id()``, or a CPU tensor's ``data_ptr()``.
        """
        word = address.strip() if isinstance(address, str) else str(whole_number("address", address, 1))
        answer = json.loads(self._query.ask("why", "--format", "json", "--", word))
        chains = answer["inspection"]["contents"]["kept_by"]
        return ["".join(step["step"] for step in chain["steps"]) for chain in chains]

    def show(self, path: str, *, top: int = 10) -> dict[str, Any]:
        """What is inside the holder at `path`: the ``inspection`` field of ``heapscope show``."""
        answer = json.loads(self._query.ask("show", "--format", "json", "--top", str(top), "--", path))
        return dict(answer["inspection"])

    def close(self) -> None:
        self._query.close()

    def __enter__(self) -> Heap:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<heapscope.Heap of pid {self._pid}>"


def open(
    target: int | FileName | Report | None = None,
    *,
    sysroot: FileName | None = None,
    exe: FileName | None = None,
) -> Heap:
    """Analyses a pid (by default this process), a core or dump file, or the moment of a `Report`."""
    if isinstance(target, Report):
        source = target._dump
    elif isinstance(target, str) and target.strip().isdecimal() and not os.path.exists(target):
        source = Dump.of_process(int(target))
    elif isinstance(target, (str, os.PathLike)):
        source = Dump(target)
    elif target is None or hasattr(target, "__index__"):
        source = Dump.of_process(None if target is None else whole_number("a pid", target, 1))
    else:
        raise TypeError(f"open takes a pid, a dump's path or a Report, not {type(target).__name__}")
    given = {"--sysroot": sysroot, "--exe": exe}
    return Heap(source, [f"{name}={os.fsdecode(path)}" for name, path in given.items() if path])
