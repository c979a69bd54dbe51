import os

import pytest


@pytest.fixture
def bare(tmp_path):
    """An environment in which neither torch nor OR-Tools can be imported."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(torch=None, ortools=None)\n"
    )
    return {**os.environ, "PYTHONPATH": str(tmp_path)}
