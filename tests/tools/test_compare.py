"""The comparison with the last release allows added fields, and nothing else."""

import pytest

from release.compare import differences, is_correction

OLD = {"schema": 1, "holders": [{"path": "a", "tensor_bytes": {"cpu": 8}}], "limit": None}


def test_added_fields_are_no_difference():
    new = {**OLD, "holders": [{**OLD["holders"][0], "native_bytes": 1}], "excused": []}
    assert list(differences(OLD, new)) == []


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"holders": [{"path": "b"}, *OLD["holders"]]}, "holders.(order)"),
        ({"holders": [{"path": "a", "tensor_bytes": {"cpu": 8, "cuda:0": 1}}]}, "holders.tensor_bytes"),
        ({"limit": 5}, "limit"),
    ],
)
def test_a_changed_value_passes_only_as_a_listed_correction(change, field):
    (difference,) = differences(OLD, {**OLD, **change})
    assert is_correction(difference, [field])
    assert not is_correction(difference, ["schema"])


@pytest.mark.parametrize("change", [{"holders": [{"path": "a"}]}, {"schema": "1"}])
def test_a_lost_field_or_another_type_never_passes(change):
    (difference,) = differences(OLD, {**OLD, **change})
    assert not is_correction(difference, ["*"])


def test_a_row_with_tensors_that_is_gone_differs_from_any_other():
    old = {"holders": [*OLD["holders"], {"path": "b", "tensor_bytes": {}}]}
    fields = [difference.field for difference in differences(old, {"holders": []})]
    assert fields == ["holders.(order)", "holders.(lost)", "holders.(gone)"]
