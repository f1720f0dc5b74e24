"""On seeded random heaps, each holder's figures are what the target really frees when it lets go.

HEAPSCOPE_TEST_SEEDS sets how many heaps are tried.
"""

import os
from pathlib import Path

import pytest
from support.program import tensor_bytes

SEEDS = range(int(os.environ.get("HEAPSCOPE_TEST_SEEDS", "4")))


@pytest.fixture(scope="module")
def job(start_module_job, each_python):
    return start_module_job(each_python, Path(__file__).with_name("random_heap.py").read_text())


def owners(row):
    return {row["path"], *row["also_held_by"]}


def weigh(rows):
    return [sum(map(tensor_bytes, rows)), sum(row["graph_nodes"] for row in rows)]


def may_go_in_part(job, row, letting_go):
    """The one case that is not exact: a collection's row includes an item that a loop variable also holds.

    If the collection lets go and the loop variable does not, all of the row but that item is freed.
    """
    staying = sorted(owners(row) - letting_go)
    return row["path"] in letting_go and staying and job.eval(f"are_items({staying}, {row['path']!r})")


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_are_what_letting_go_frees(heapscope, job, seed):
    job.run(f"build({seed})")
    report = heapscope.attach(job)
    rows = [row for row in report["holders"] if row["path"].startswith("heap.") and weigh([row]) != [0, 0]]
    assert report["warnings"] == []
    assert weigh(rows) == job.eval("alive()")

    for row in rows:
        # Its list of owners was cut, so there is no telling whom to ask to let go.
        if row.get("has_more_owners"):
            continue
        freed = job.eval(f"freed_by({sorted(owners(row))})")
        # Other rows go too if all their owners let go.
        whole = [other for other in rows if owners(other) <= owners(row)]
        partial = [other for other in rows if may_go_in_part(job, other, owners(row))]
        least, most = weigh(whole), weigh(whole + partial)
        assert all(low <= real <= high for low, real, high in zip(least, freed, most)), (row, partial, freed)
