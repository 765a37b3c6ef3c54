"""Threads do not survive a fork, so a forked child must make a pool of its own."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing
from halolib.lensing.engine.parallel import ordered_map

def total():
    return sum(ordered_map(abs, range(-20, 0)))

assert total() == 210
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(total).get(timeout=30))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_still_use_threads():
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "210"
