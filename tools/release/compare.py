"""Checks that this build reads the last release's dumps as that release does, apart from added fields.

The release takes two dumps of each program, which are kept for the next run. Both builds then report on the
later one, and on what grew between the two.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import fnmatch
import json
import os
import signal
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
HOST = HERE.parent.parent / "fixtures" / "acceptance" / "host.py"
SHOWN_DIFFERENCES = 5
# The keys of these objects are data, such as device names, so an added one is a changed value.
MAPS = {"tensor_bytes"}
ROWS = {"holders", "growth", "findings"}


class Difference(NamedTuple):
    field: str  # without indices: "holders.host_bytes"
    text: str
    breaks_readers: bool = False


def json_type(value: Any) -> type:
    return float if type(value) is int else type(value)


def differences(old: Any, new: Any, field: str = "", place: str = "") -> Iterator[Difference]:
    """Where `new` lacks or changes something of `old`. `place` is `field` with the indices in it."""
    if None not in (old, new) and json_type(old) is not json_type(new):
        yield Difference(field, f"{place} changed its type: {old!r} became {new!r}", breaks_readers=True)
    elif isinstance(old, dict) and isinstance(new, dict) and field.rpartition(".")[2] not in MAPS:
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{field}.{key}".lstrip("."), f"{place}.{key}")
            else:
                yield Difference(field, f"{place}.{key} is missing", breaks_readers=True)
    elif field in ROWS and None not in (old, new):
        yield from row_differences(old, new, field)
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield Difference(field, f"{place} had {len(old)} items, and has {len(new)}")
        for index, pair in enumerate(zip(old, new)):
            yield from differences(pair[0], pair[1], field, f"{place}[{index}]")
    elif old != new:
        yield Difference(field, f"{place} was {old!r}, and is {new!r}")


def row_differences(old: list[Any], new: list[Any], field: str) -> Iterator[Difference]:
    """Rows are matched by path, so that one which is added or moved does not make all the others differ."""
    unmatched = collections.defaultdict(list)
    for row in new:
        unmatched[row["path"]].append(row)
    if [row["path"] for row in old] != [row["path"] for row in new]:
        yield Difference(f"{field}.(order)", f"{field} has other rows, or another order")
    for row in old:
        place = f"{field}[{row['path']}]"
        if unmatched[row["path"]]:
            yield from differences(row, unmatched[row["path"]].pop(0), field, place)
        elif row.get("graph_nodes") or any(row.get("tensor_bytes", {}).values()):
            yield Difference(f"{field}.(lost)", f"{place}, which had tensors or graphs, is gone")
        else:
            yield Difference(f"{field}.(gone)", f"{place} is gone")


def take_dumps(options: argparse.Namespace, program: Path) -> list[Path]:
    recipe = zlib.crc32(program.read_bytes() + os.fsencode(options.python))
    dumps = [options.dumps / f"{program.stem}-{recipe:08x}-{look}.dump" for look in (1, 2)]
    if all(dump.exists() for dump in dumps):
        return dumps
    options.dumps.mkdir(parents=True, exist_ok=True)
    command = [options.python, HOST, program]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as job:
        assert job.stdin and job.stdout
        try:
            for dump, request in zip(dumps, ["advance", "nudge"]):
                print(request, file=job.stdin, flush=True)
                if not job.stdout.readline():
                    sys.exit(f"{program} ended early")
                subprocess.run([options.release, "dump", str(job.pid), "-o", dump], check=True)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    return dumps


def report(heapscope: str, arguments: list[str | Path]) -> Any:
    return json.loads(subprocess.check_output([heapscope, *arguments, "--format", "json", "--top", "0"]))


def corrected_fields() -> list[str]:
    lines = (HERE / "corrections.txt").read_text(encoding="utf-8").splitlines()
    return [line.split()[0] for line in lines if line.strip() and not line.startswith("#")]


def is_correction(difference: Difference, fields: list[str]) -> bool:
    return not difference.breaks_readers and any(fnmatch.fnmatch(difference.field, field) for field in fields)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", required=True, help="the last release's program")
    parser.add_argument("--heapscope", required=True, help="the program under test")
    parser.add_argument("--python", required=True, help="a Python with torch")
    parser.add_argument("--dumps", required=True, type=Path, help="the folder that keeps the dumps")
    parser.add_argument("programs", nargs="+", type=Path)
    options = parser.parse_args()

    fields = corrected_fields()
    passed = failed = 0
    for program in options.programs:
        first, second = take_dumps(options, program)
        questions: list[list[str | Path]] = [["core", second], ["diff", first, second]]
        for arguments in questions:
            found = list(
                differences(*(report(each, arguments) for each in (options.release, options.heapscope)))
            )
            wrong = [difference for difference in found if not is_correction(difference, fields)]
            counts = (
                f"{len(wrong)} differences, {len(found) - len(wrong)} listed corrections"
                if found
                else "equal"
            )
            print(f"{'FAIL' if wrong else 'ok  '} {arguments[0]} {program.stem}: {counts}", flush=True)
            for difference in wrong[:SHOWN_DIFFERENCES]:
                print(f"       {difference.text}")
            passed, failed = passed + (not wrong), failed + bool(wrong)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
