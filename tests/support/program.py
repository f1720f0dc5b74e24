"""Runs the heapscope under test, and reads its JSON."""

import json
import re
import subprocess


class Heapscope:
    def __init__(self, path):
        self.path = str(path)

    def run(self, *arguments, status=0, **options):
        """Runs it to its end. `status` is the exit status that it must give, or None for any."""
        options = {"capture_output": True, "text": True, "timeout": 300, **options}
        done = subprocess.run([self.path, *map(str, arguments)], check=False, **options)
        assert status in (None, done.returncode), f"exit status {done.returncode}: {done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--format", "json", "--top", "0").stdout)

    def attach(self, job, *arguments):
        return self.json("attach", job.pid, *arguments)


def rows_naming(report, name, key="holders"):
    """The rows that have `name`, as a whole word, in their path or among their other owners."""
    word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    return [row for row in report[key] if any(map(word.search, [row["path"], *row["also_held_by"]]))]


def tensor_bytes(row):
    return sum(row["tensor_bytes"].values())


def held_by(report, name):
    """The tensor bytes and graph nodes in the rows that name `name`."""
    rows = rows_naming(report, name)
    return sum(map(tensor_bytes, rows)), sum(row["graph_nodes"] for row in rows)
