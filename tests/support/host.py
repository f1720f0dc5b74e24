"""The target side of a test: runs the code that arrives on stdin as __main__, and answers in JSON.

Between requests it blocks in a read, so its heap stands still.
"""


def _serve():
    import ctypes
    import json
    import linecache
    import os
    import sys
    import traceback

    # PR_SET_PTRACER: under Yama, lets the test runner's other children attach.
    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(os.getppid()), 0, 0, 0)
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for number, line in enumerate(sys.stdin):
        mode, source = json.loads(line)
        name = f"job{number}.py"
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        try:
            answer = json.dumps({"value": eval(compile(source, name, mode), globals())})
        except BaseException:
            answer = json.dumps({"error": traceback.format_exc()})
        print(answer, file=answers)


_serve()
