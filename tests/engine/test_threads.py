"""torch's threads sleep while they wait, however a job is started. OpenMP reads that once, as torch is imported."""

import os
import subprocess
import sys

import pytest

# Training imports torch, and then finds that it has no images.
COMMAND = "from aftermap.engine.cli import main; main('train-landslides --folder none -o model'.split())"
WORKER = """
from aftermap.tests.support.worker_session import WorkerSession
WorkerSession().run("train_landslide_model", folder="none", output="model")
"""
CLUSTER = """
from aftermap.engine.tiling.cluster import _run_block, version
_run_block("run", version(), b"ctorch\\ntensor\\n.", 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads what GNU OpenMP prints")
@pytest.mark.parametrize("code", [COMMAND, WORKER, CLUSTER], ids=["command", "worker", "cluster"])
def test_torchs_threads_do_not_spin(code, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    environment["OMP_DISPLAY_ENV"] = "VERBOSE"
    printed = subprocess.run([sys.executable, "-c", code], env=environment, cwd=tmp_path, capture_output=True).stderr
    assert b"GOMP_SPINCOUNT = '0'" in printed
