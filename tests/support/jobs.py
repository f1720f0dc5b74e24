"""Real Python processes to inspect, which tell the truth about themselves on request."""

import contextlib
import json
import os
import signal
import subprocess
import textwrap
from pathlib import Path

HOST = Path(__file__).with_name("host.py")


class Job:
    def __init__(self, python, *, env=None, prefix=(), cwd=None):
        self.process = subprocess.Popen(
            [*prefix, str(python), str(HOST)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "OMP_NUM_THREADS": "1", **(env or {})},
            cwd=cwd,
            start_new_session=True,
        )
        self.pid = self.process.pid

    def send(self, source, mode="exec"):
        """Starts running `source`, and does not wait for it."""
        print(json.dumps([mode, textwrap.dedent(source)]), file=self.process.stdin, flush=True)

    def answer(self):
        line = self.process.stdout.readline()
        assert line, "the job died"
        answer = json.loads(line)
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def run(self, source):
        """Runs statements in the job's __main__."""
        self.send(source)
        self.answer()

    def eval(self, expression):
        self.send(expression, "eval")
        return self.answer()

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdout.close()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
