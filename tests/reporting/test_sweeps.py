import json
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
import pytest
from filelock import FileLock
from pandas.testing import assert_frame_equal

import unobserved as uo
from unobserved.figures.sweeps import against_parameters
from unobserved.reporting import store
from unobserved.reporting.replacing import lock
from unobserved.reporting.results import extremes, over_seeds
from unobserved.reporting.sweeps import Sweep


def test_points_equal_renders_and_only_what_changed_runs_again(
    notebook, plain, executions, monkeypatch
):
    Path("t.csv").write_text("v\n10\n")
    fixed = {"data": "t.csv", "log": "runs"}
    done = uo.sweep(notebook(), {"x": [1, 2], **fixed}, output="s", jobs=2)
    single = uo.render("small.ipynb", {"x": 2, **fixed})
    point = list(done.points.values())[1]
    assert (point.path / "results.csv").read_bytes() == (single.path / "results.csv").read_bytes()
    assert list(done.tidy()) == ["point", "x", "measure", "item", "value", "lower", "upper"]

    Path("runs.log").unlink()
    wider = {"x": [1, 2], "seed": [0, 1], **fixed}
    table = uo.sweep("small.ipynb", wider, output="s", jobs=1).tidy()
    assert sorted(each[:2] for each in executions()) == [(1, 1), (2, 1)]
    with monkeypatch.context() as patch:
        patch.setattr("unobserved.reporting.sweeps.Kernels", None)
        assert_frame_equal(uo.sweep("small.ipynb", wider, output="s").tidy(), table)

    Path("t.csv").write_text("v\n20\n")
    changed = uo.sweep("small.ipynb", wider, output="s").tidy()
    assert (changed["value"] - table["value"]).tolist() == pytest.approx([10] * 4)


def test_failed_points_are_listed_and_stop_nothing(notebook, command, inspect):
    Path("grid.yml").write_text("[{x: 1}, {x: 13}, {x: 2, pause: 100}, {x: 3}]")
    dry = command("sweep", notebook(), "grid.yml", "--dry-run").communicate()[0]
    assert dry.splitlines()[-1] == "4 points"
    assert not Path("runs").exists()
    process = command("sweep", "small.ipynb", "grid.yml", "-o", "s", "--timeout", "6")
    assert "2 of 4 points failed" in process.communicate()[0]
    assert process.returncode == 1
    done = Sweep(Path("s"))
    assert done.tidy()["x"].tolist() == [1, 3]
    assert (
        "raise ZeroDivisionError" in Path(f"s/errors/{next(iter(done.failures))}.txt").read_text()
    )
    text = inspect(done.page)
    assert "unlucky <b>" in text
    assert "time limit of 6 seconds" in text


def test_a_sweep_in_which_every_point_fails_still_has_its_page(notebook, plain):
    done = uo.sweep(notebook(), {"x": [-1]})
    assert done.tidy().empty
    assert "x must not be negative" in done.page.read_text()


def test_one_point_does_not_leak_into_the_next(notebook, plain):
    cell = """import numpy as np
page = Page("small", globals())
np.seen = getattr(np, "seen", 0) + 1
page.record("seen", np.seen)
page.record("unseeded", np.random.rand())"""
    table = uo.sweep(notebook(cell), {"x": [1, 2]}, jobs=1).tidy().set_index("measure")["value"]
    assert table["seen"].tolist() == [1, 1]
    assert table["unseeded"].nunique() == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_resumes(notebook, command, plain, until, executions, alive, how):
    Path("grid.yml").write_text("x: [1, 2, 3, 4, 5, 6]\npause: 0.5\nlog: runs\n")
    process = command("sweep", notebook(), "grid.yml", "-o", "s", "--jobs", "2")
    until(lambda: len(list(Path("s").glob("points/[!.]*/run.json"))) >= 2)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[0]
    until(lambda: not any(alive(pid) for *_, pid in executions()))
    finished = {
        store.read_manifest(run)["parameters"]["x"] for run in Path("s").glob("points/[!.]*")
    }
    assert len(finished) < 6

    Path("runs.log").unlink()
    table = uo.sweep("small.ipynb", "grid.yml", output="s").tidy()
    assert sorted(x for x, *_ in executions()) == sorted(set(range(1, 7)) - finished)
    assert table["value"].tolist() == pytest.approx([x + 0.125730 for x in range(1, 7)])


def test_two_sweeps_cannot_share_a_directory(notebook):
    with (
        FileLock(lock(Path("s/points")).lock_file),
        pytest.raises(uo.InputError, match="Another sweep"),
    ):
        uo.sweep(notebook(), {"x": [1]}, output="s")


def test_a_cluster_that_loses_a_worker_gives_the_local_results(
    notebook, command, plain, until, tmp_path, monkeypatch
):
    from distributed import Client

    def dask(folder, *arguments):
        (tmp_path / folder).mkdir()
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path / folder)
            loopback = [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            started.append(command(*arguments, *loopback, program="dask", TMPDIR=scratch))
        return started[-1]

    started, found = [], tmp_path / "scheduler.json"
    Path("t.csv").write_text("v\n10\n")
    grid = {"x": range(1, 5), "data": ["t.csv", tmp_path / "t.csv"], "pause": 0.5}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as thread:
        try:
            dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", found)
            until(lambda: found.exists() and found.read_text().rstrip().endswith("}"))
            address = json.loads(found.read_text())["address"]
            doomed, _ = (dask(x, "worker", address, "--nthreads", "1", "--no-nanny") for x in "ab")
            with Client(address) as client:
                client.wait_for_workers(2)
            remote = thread.submit(uo.sweep, notebook(), grid, output="remote", scheduler=address)
            busy = psutil.Process(doomed.pid)
            until(lambda: any(Path("remote").glob("points/*")) and len(busy.children(True)) > 1)
            doomed.kill()
            assert not remote.done()
            assert remote.result(timeout=180).failures == {}
        finally:
            for process in reversed(started):
                process.terminate()
                process.communicate()
    local = uo.sweep("small.ipynb", grid, output="local")
    assert len(local.tidy()) == 8
    assert_frame_equal(remote.result().tidy(), local.tidy())


def test_only_seeds_are_averaged():
    grid = pd.MultiIndex.from_product([[1, 2, 3], ["a", "b"], [0, 1]], names=["k", "kind", "seed"])
    results = grid.to_frame(index=False).assign(measure="m", item="")
    results["value"] = results["k"] + 10 * (results["kind"] == "b") + results["seed"]
    summary = over_seeds(results, ["k", "kind"])
    assert extremes(summary, ["k", "kind"]).loc[0, "highest_at"] == "k = 3, kind = b"
    lines = against_parameters(summary, ["kind", "k"]).axes[0].lines
    assert [line.get_ydata().tolist() for line in lines] == [[1.5, 2.5, 3.5], [11.5, 12.5, 13.5]]
