"""Names the variable that holds a PyTorch job's memory: ``print(heapscope.report())``.

This package only runs the heapscope program, which pauses the process briefly and never writes to it.
"""

from ._heap import Heap
from ._heap import open as open
from ._leaks import LeakError, assert_no_leaks
from ._program import HeapscopeError
from ._report import Report, diff, dump, report

# `open` is left out, so that `from heapscope import *` does not hide the built-in one.
__all__ = ["Heap", "HeapscopeError", "LeakError", "Report", "assert_no_leaks", "diff", "dump", "report"]
