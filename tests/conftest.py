import gc
import os

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import settings

matplotlib.use("Agg")
gc.set_threshold(200_000)  # Compiling makes millions of objects, and looking through them often is a tenth of its time.
# What the tests evaluate for themselves is small, so is not worth compiling. The samplers compile regardless.
os.environ["PYTENSOR_FLAGS"] = "mode=FAST_COMPILE," + os.environ.get("PYTENSOR_FLAGS", "")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=8, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def rng():
    """Run with another SEED to check that no test needs a lucky one."""
    return np.random.default_rng(int(os.environ.get("SEED", "0")))
