import os
import textwrap

import pytest
from helpers.hooked import TRAINING, run
from helpers.launch import LOOPBACK

import stepwatch


@pytest.fixture
def record(tmp_path, torch_python):
    """Runs TRAINING and then the source, and returns the process and the run's report."""

    def record_(source, *flags, launcher=(torch_python,), status=0):
        (tmp_path / "train.py").write_text(TRAINING + textwrap.dedent(source))
        words = ["--dir", "run", *flags, "--", *launcher, "train.py"]
        done = run(*words, status=status, cwd=tmp_path, env=os.environ | LOOPBACK)
        return done, stepwatch.report(tmp_path / "run") if (tmp_path / "run").exists() else None

    return record_
