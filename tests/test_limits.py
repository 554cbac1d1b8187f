"""Past a limit, a request is refused before it allocates: here under a cap on memory and time."""

import subprocess
import sys

import pytest

REQUESTS = """
import psutil, resource, warnings
import numpy as np, pandas as pd, unobserved as uo
from unobserved.core.errors import LimitError

rng = np.random.default_rng(0)
def table(rows, columns):
    return pd.DataFrame(rng.random((rows, columns))).add_prefix("v")
small, wide, long = table(50, 3), table(30, 15_000), table(200_000, 2)
small.iloc[0, 0] = np.nan
long["g"] = (np.arange(200_000) % 600).astype(str)
files = uo.fusion.hobbies().split(0.1)
warnings.simplefilter("ignore")

resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 700_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)
for request in [
    "uo.fit_ml(wide)",
    "uo.fit_ml(long, 'v0 + v1 ~ g')",
    "uo.fit_ml(table(1000, 300)).information()",
    "uo.fit_ml(small).impute(10**9)",
    "uo.fit_bayes(wide)",
    "uo.fit_bayes(small, draws=10**7)",
    "uo.impute_parts(wide)",
    "uo.impute_parts(small).impute(10**9)",
    "uo.fuse(files.left, files.right, draws=10**9)",
    "uo.fuse(wide, wide[['v0']].assign(m=[0, 1] * 15))",
    "uo.fuse(long[['v0', 'g']], long[['v1', 'g']], common=['g'])",
]:
    try:
        eval(request)
    except LimitError:
        continue
    print("not refused:", request)
print("done")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_requests_past_a_limit_are_refused_under_a_cap(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    done = subprocess.run([sys.executable, "-c", REQUESTS], capture_output=True, text=True)
    assert done.stdout == "done\n", done.stderr
