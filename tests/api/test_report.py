"""The Python API, called inside real jobs."""

import stat
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support.program import held_by

PACKAGE = Path(__file__).resolve().parents[2] / "python"
KEPT_BYTES = 8 * 4096 * 4


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def job(start_module_job, each_python, heapscope, scratch):
    source = """
        import os, heapscope
        import torch
        kept = [torch.ones(4096) for _ in range(8)]
    """
    env = {"PYTHONPATH": str(PACKAGE), "HEAPSCOPE": heapscope.path, "TMPDIR": str(scratch)}
    return start_module_job(each_python, source, env=env)


def test_every_view_shows_the_caller_at_one_moment(job, scratch):
    job.run("passing = [torch.ones(4096) for _ in range(9)]; report = heapscope.report(top=0); del passing")
    data = job.eval("report.data")
    assert data["process"]["pid"] == job.pid
    assert held_by(data, "kept") == (KEPT_BYTES, 0)
    assert "__main__.passing" in job.eval("str(report)")
    assert "passing" in job.eval("report.html()")
    assert not list(scratch.glob("heapscope-*"))


def test_a_report_is_analysed_once_and_leaves_no_process(job, heapscope, tmp_path):
    program = tmp_path / "logged"
    program.write_text(f'#!/bin/sh\necho $1 $$ >> {tmp_path}/log\nexec {heapscope.path} "$@"\n')
    program.chmod(0o700)
    job.run(f"os.environ['HEAPSCOPE'] = {str(program)!r}")
    job.run("report = heapscope.report(); str(report), report.html()")
    job.run(f"os.environ['HEAPSCOPE'] = {str(heapscope.path)!r}")
    runs = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert [command for command, _ in runs] == ["dump", "query"]
    assert not Path("/proc", runs[1][1]).exists()


def test_a_notebook_gets_the_page_in_a_sandbox(job):
    job.run("report = heapscope.report()")
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(job.eval("report._repr_html_()"))
    [(tag, attributes)] = tags
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == job.eval("report.html()")


def test_a_report_gives_back_its_file(job):
    job.run("report = None")
    before = job.eval("len(os.listdir('/proc/self/fd'))")
    job.run("heapscope.report()")
    assert job.eval("len(os.listdir('/proc/self/fd'))") == before


def test_a_dump_is_private_and_opens(job, heapscope, tmp_path):
    path = tmp_path / "job.dump"
    assert job.eval(f"str(heapscope.dump({str(path)!r}))") == str(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert held_by(heapscope.json("core", path), "kept") == (KEPT_BYTES, 0)


def test_another_process(job, start_job, one_python):
    other = start_job(one_python)
    assert job.eval(f"heapscope.report({other.pid})['process']['pid']") == other.pid
