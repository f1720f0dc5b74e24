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


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_are_what_letting_go_frees(heapscope, job, seed):
    job.run(f"build({seed})")
    report = heapscope.attach(job)
    rows = [row for row in report["holders"] if row["path"].startswith("heap.") and weigh([row]) != [0, 0]]
    assert report["warnings"] == []
    assert weigh(rows) == job.eval("alive()")

    exact = 0
    for row in rows:
        if row.get("has_more_owners"):
            continue
        freed = job.eval(f"freed_by({sorted(owners(row))})")
        # Other rows go too if all their owners let go; and part of one may, where a list kept a shared item.
        least = weigh([other for other in rows if owners(other) <= owners(row)])
        most = weigh([other for other in rows if other["path"] in owners(row)])
        assert all(low <= real <= high for low, real, high in zip(least, freed, most)), (
            row,
            least,
            freed,
            most,
        )
        exact += freed == least
    assert exact >= len(rows) // 2
