import shutil

import pytest

from meterwatch.stages import code


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("pages/leads.py", set()),
        ("readers/formats/nem12.py", {"read"}),
        ("monitor/signals.py", {"model_interval", "model_history", "model_indicator"}),
        ("detectors/history/networks.py", {"examples_history", "trials_history", "model_history"}),
    ],
)
def test_an_edit_makes_stale_only_the_stages_that_run_it(tmp_path, monkeypatch, edited, stale):
    before, skipped = code.code_hashes(), shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(code.LIBRARY, tmp_path / "meterwatch", ignore=skipped)
    monkeypatch.setattr(code, "LIBRARY", copy)
    with (copy / edited).open("a") as file:
        file.write("EDITED = True\n")
    assert {stage for stage, now in code.code_hashes().items() if now != before[stage]} == stale
