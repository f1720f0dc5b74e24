"""The support table says only what was run."""

import matrix

LAYOUTS = "cpython 3.9.18\ncpython 3.12.1\ntorch 2.9.0 cxx11\ntorch 2.9.1 cxx11\ntorch 2.10.0 cxx11\n"


def test_only_a_clean_run_counts_as_passed():
    results = {
        "good": matrix.Result("3.12.7", "2.9.1", passed=5, trouble=""),
        "bad": matrix.Result("3.9.18", "2.10.0", passed=4, failed=1, trouble=""),
        "idle": matrix.Result("3.9.18", "2.9.0", skipped=5, trouble=""),
        "absent": matrix.Result(),
    }
    page = matrix.support_page(dict.fromkeys(results, "PyPI"), results, LAYOUTS)
    assert "| CPython | 3.12.7 | 3.9.18 |" in page
    assert "| torch | 2.9.1 | 2.9.0, 2.10.0 |" in page
    assert "**4 passed, 1 failed, 0 skipped**" in page
    assert "| absent |  |  | PyPI | not run |" in page


def test_errors_and_skips_are_not_passes(tmp_path):
    cases = "".join(f"<testcase>{tag}</testcase>" for tag in ["", "", "<failure/>", "<error/>", "<skipped/>"])
    (tmp_path / "junit.xml").write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
    assert str(matrix.count(tmp_path / "junit.xml", "", "")) == "**2 passed, 2 failed, 1 skipped**"
