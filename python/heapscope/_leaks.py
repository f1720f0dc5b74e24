"""The leak assertion: dumps taken between calls of a step, and `heapscope diff --calls` on them."""

from __future__ import annotations

import gc
import inspect
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ._report import Dump, Report, dump, report_on, view_options, whole_number

# Something must grow in each of this many rounds. One rise, or two, can be a cache that is still filling.
ROUNDS = 3
# The objects in which pytest notes what a test does, each with its lists that other objects share.
PYTEST_RECORDERS = {
    "CaptureFixture": (),
    "CaptureIO": (),
    "LogCaptureHandler": ("records",),
    "MonkeyPatch": (),
    "SetupState": (),
    "TeeCaptureIO": (),
}


class LeakError(AssertionError):
    """Something grows with every call. The message names its holder and the fix; `report` has the rest."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[type[LeakError], tuple[object, ...]]:
        # A report owns an open file, so only the message can go to another process.
        return LeakError, self.args


def _test_runners_records() -> Iterator[object]:
    """What pytest and unittest keep of a test's warnings, logs, output and patches."""
    # warnings.catch_warnings(record=True) shows a warning by appending it to a list.
    shown = getattr(getattr(warnings, "_showwarnmsg_impl", None), "__self__", None)
    context = getattr(warnings, "_get_context", lambda: None)()
    yield from (log for log in (shown, getattr(context, "log", None)) if isinstance(log, list))
    # `unittest --buffer` and notebooks put these in place of the real streams.
    yield from (sys.stdout, sys.stderr)
    if "_pytest" not in sys.modules:
        return
    recorders = {
        id(kind): shared
        for module in ("capture", "logging", "monkeypatch", "runner")
        for name, shared in PYTEST_RECORDERS.items()
        if (kind := getattr(sys.modules.get(f"_pytest.{module}"), name, None))
    }
    for each in gc.get_objects():
        if id(type(each)) in recorders:
            yield each
            yield from (getattr(each, name, None) for name in recorders[id(type(each))])


def _repeat(step: Callable[[], object], times: int) -> None:
    __tracebackhide__ = True
    for _ in range(times):
        result = step()
        if inspect.iscoroutine(result) or inspect.isgenerator(result):
            result.close()
            raise TypeError(
                f"step() only made a {type(result).__name__}, and did not run it: "
                "pass a function that does, such as lambda: asyncio.run(step()) or lambda: list(step())"
            )
        del result


def _clear_type_cache() -> None:
    """It keeps each name that C code makes for a look-up, and would grow until its 4,096 places are full."""
    getattr(sys, "_clear_internal_caches" if sys.version_info >= (3, 13) else "_clear_type_cache")()


def _describe(report: Report, warmup: int) -> str:
    lines = []
    for finding in report["findings"]:
        place = f" ({finding['location']})" if finding.get("location") else ""
        lines += [f"{finding['message']}{place}", f"  Fix: {finding['fix']}"]
    advice = (
        f"If it stops growing later, raise warmup (now {warmup}). If it is meant to grow, pass it in ignore."
    )
    return "\n".join([*lines, advice])


def assert_no_leaks(
    step: Callable[[], object], *, warmup: int = 3, calls: int = 18, ignore: Iterable[object] = ()
) -> Report:
    """Raises `LeakError` if anything in this process grows with every call of `step`, however little.

    It calls ``step()`` `warmup` times, and then `calls` times more (rounded up to a multiple of 3), with a
    look at the heap after each third. The objects in `ignore` may grow, and so may what only they hold.
    """
    __tracebackhide__ = True
    if not callable(step):
        raise TypeError(f"step must be a function to call, not {type(step).__name__}: pass step, not step()")
    warmup = whole_number("warmup", warmup, 0)
    each_round = -(-whole_number("calls", calls, ROUNDS) // ROUNDS)
    if not isinstance(ignore, Iterable) or isinstance(ignore, (str, bytes, dict)):
        raise TypeError(f"ignore must be a list of objects, as in ignore=[log], not {type(ignore).__name__}")
    ignored = list(ignore)
    if any(isinstance(each, str) for each in ignored):
        raise TypeError(
            "ignore takes the objects themselves, as in ignore=[trainer.log], and not their names"
        )

    _repeat(step, warmup)
    # Holding these keeps their addresses from going to other objects.
    ignored += _test_runners_records()
    with tempfile.TemporaryDirectory(prefix="heapscope-") as folder:
        # The paths are made now, so that this function adds nothing to the heap between the looks.
        paths = [Path(folder, f"{look}.dump") for look in range(ROUNDS + 1)]
        for path in paths:
            _repeat(step, 0 if path is paths[0] else each_round)
            gc.collect()
            _clear_type_cache()
            dump(path)
        dumps = [Dump(path) for path in paths]
    options = [f"--calls={each_round}", *(f"--ignore={id(each):#x}" for each in ignored)]
    report = report_on(dumps, view_options(10, None, explain=False), options)
    if report["findings"]:
        raise LeakError(_describe(report, warmup), report)
    return report
