"""The `no_leaks` marker. pytest loads this module by itself once heapscope is installed."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from ._leaks import assert_no_leaks

OPTIONS = ("warmup", "calls", "ignore")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "no_leaks(warmup=3, calls=18, ignore=()): run the test's body many times with one set of fixtures, "
        "and fail if anything grows with every run.",
    )


def _runtest_without_leaks(item: Any, marker: pytest.Mark) -> Any:
    runtest = item.runtest

    def run() -> None:
        __tracebackhide__ = True
        unknown = [*map(repr, marker.args), *(name for name in marker.kwargs if name not in OPTIONS)]
        if unknown:
            raise TypeError(f"no_leaks takes only the keywords {', '.join(OPTIONS)}, not {unknown[0]}")
        body = getattr(item, "obj", None)

        def step() -> None:
            __tracebackhide__ = True
            # Some plugins for async tests wrap the body anew in each run.
            if body is not None:
                item.obj = body
            runtest()

        options = dict(marker.kwargs)
        ignore = options.pop("ignore", ())
        if isinstance(ignore, (list, tuple)):
            ignore = [*ignore, item.user_properties]
        assert_no_leaks(step, ignore=ignore, **options)

    return run


def _pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    marker = item.get_closest_marker("no_leaks")
    with pytest.MonkeyPatch.context() as patch:
        if marker:
            patch.setattr(item, "runtest", _runtest_without_leaks(item, marker))
        yield


pytest_runtest_call = pytest.hookimpl(hookwrapper=True)(_pytest_runtest_call)
