import runpy
from pathlib import Path

import pytest

from leafwork import dmn

DATA = Path(__file__).parents[3] / "shared" / "data"

pytestmark = pytest.mark.skipif(
    not DATA.is_dir(), reason="the TCK and the public models are not beside this checkout"
)


def test_the_tck_passes_all_of_level_2_and_97_percent_of_all_cases():
    outcomes = runpy.run_path(str(Path(__file__).with_name("tck.py")))["run"](DATA / "dmn-tck")
    failed = [outcome for outcome in outcomes if outcome.failure]
    assert [outcome for outcome in failed if outcome.level == "compliance-level-2"] == []
    assert len(failed) / len(outcomes) <= 0.03


def test_the_public_camunda_decisions_load():
    models = [dmn.load(path) for path in (DATA / "models").rglob("*.dmn")]
    assert models
    assert all(model.decisions for model in models)
