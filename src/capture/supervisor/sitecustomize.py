"""Runs the sitecustomize that this one hides, and then hook.py, which wraps any hooks that the other set.

Every Python below `heapscope run` imports this file, so its syntax must suit Python 2.7 too.
"""

import os
import sys

# Python 2 clears the globals of a module that nothing refers to.
_this = sys.modules.pop(__name__)
_folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _folder]
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", str(error).split()[-1]) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)
    try:
        _path = os.path.join(_folder, "hook.py")
        with open(_path) as _source:
            exec(compile(_source.read(), _path, "exec"), {"__name__": __name__, "__file__": _path})
    except Exception:
        pass
