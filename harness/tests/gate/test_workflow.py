import shutil
import subprocess
from pathlib import Path

import pytest

WORKFLOW = Path(__file__).parents[3] / "examples" / "github-actions" / "dtypegate.yml"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_example_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
