"""Text, JSON and pprof, of real processes."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from support.program import tensor_bytes

SCHEMA = json.loads((Path(__file__).parents[2] / "doc" / "report.schema.json").read_text())
MEASURES = {
    "tensor_bytes": tensor_bytes,
    "graph_nodes": lambda row: row["graph_nodes"],
    "host_bytes": lambda row: row["host_bytes"],
}


def closed(schema):
    """The schema, made to refuse a field that it does not describe."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    # The two that others extend are closed where they are used.
    is_base = schema in (SCHEMA["$defs"]["weight"], SCHEMA["$defs"]["holder"])
    if ("required" in schema and not is_base) or schema == {"$ref": "#/$defs/holder"}:
        copy["unevaluatedProperties"] = False
    return copy


@pytest.mark.parametrize("kind", ["attach", "growth", "core", "diff", "show", "job"])
def test_the_schema_describes_every_field(heapscope, dumps, request, kind):
    arguments = {
        "attach": ["attach", dumps.job.pid],
        "growth": ["attach", dumps.job.pid, "--for", "1s"],
        "core": ["core", dumps.after],
        "diff": ["diff", dumps.before, dumps.after],
        "show": ["show", dumps.after, "__main__.trainer.losses"],
    }.get(kind) or ["core", request.getfixturevalue("ranks")]
    report = json.loads(heapscope.run(*arguments, "--format", "json").stdout)
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    validator = jsonschema.Draft202012Validator(closed(SCHEMA))
    validator.validate(report)
    assert not validator.is_valid({**report, "undescribed": 1})
    assert {"growth": "growth", "diff": "growth", "show": "inspection", "job": "ranks"}.get(
        kind, "holders"
    ) in report


def test_top_rows_and_the_omitted_add_up(heapscope, dumps):
    report = json.loads(heapscope.run("core", dumps.after, "--format", "json", "--top", "2").stdout)
    assert 2 <= len(report["holders"]) <= 6
    for measure in MEASURES.values():
        assert sum(map(measure, report["holders"])) + measure(report["omitted"]) == measure(report["totals"])


@pytest.mark.parametrize("name", ["text", "json", "html", "pprof"])
def test_hostile_names_are_inert_and_bounded(heapscope, dumps, name):
    output = heapscope.run("core", dumps.after, "--format", name, text=False).stdout
    if name == "pprof":
        output = gzip.decompress(output)
    else:
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f\u202e]", output.decode())
    assert "缓存é".encode() in output
    assert rb"x1b[2J" in output
    assert b"\x1b[2J" not in output
    assert b"hostile3" in output
    assert b"k" * 2001 not in output


def pprof(*arguments):
    if not shutil.which("go"):
        pytest.skip("go is not installed")
    command = ["go", "tool", "pprof", "-nodefraction=0", "-nodecount=0", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def flat_values(measure, *arguments):
    unit = [] if measure == "graph_nodes" else ["-unit=B"]
    top = pprof("-top", f"-sample_index={measure}", *unit, *arguments)
    rows = re.findall(r"^ *(-?\d+)B? +\S+% +\S+% +\S+ +\S+% +(.+)$", top, re.MULTILINE)
    return {name: int(flat) for flat, name in rows}


@pytest.fixture(scope="module")
def profiles(heapscope, dumps):
    for dump in (dumps.before, dumps.after):
        heapscope.run("core", dump, "-o", dump.with_suffix(".pb.gz"))
    return dumps.before.with_suffix(".pb.gz"), dumps.after.with_suffix(".pb.gz")


def test_pprof_reads_the_figures_of_the_json(heapscope, dumps, profiles):
    report = heapscope.json("core", dumps.after)
    for name, measure in MEASURES.items():
        assert sum(flat_values(name, profiles[1]).values()) == measure(report["totals"])
    on_cpu = flat_values("tensor_bytes", "-tagfocus=device=cpu", profiles[1])
    assert on_cpu["__main__.trainer.cache['features']"] == 24 << 20
    assert on_cpu["__main__.trainer"] == 0


def test_pprof_diffs_two_profiles(heapscope, dumps, profiles):
    before, after = (
        heapscope.json("core", dump)["totals"]["graph_nodes"] for dump in (dumps.before, dumps.after)
    )
    changes = flat_values("graph_nodes", "-diff_base", *profiles)
    assert max(changes, key=changes.get) == "__main__.trainer.losses"
    assert sum(changes.values()) == after - before
