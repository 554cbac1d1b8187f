"""Other systems and failing machines. Windows and macOS are mocked, from their documentation."""

import dataclasses
import pickle
import tempfile
from pathlib import Path, PureWindowsPath

import pytest

import unobserved as uo
from unobserved.reporting import cluster, provenance
from unobserved.reporting.jobs import plan
from unobserved.reporting.kernels import Kernels
from unobserved.reporting.notebooks import find
from unobserved.reporting.pool import attempt


def test_kernels_start_cold_and_under_a_long_tmpdir(notebook, plain, monkeypatch, tmp_path):
    (long := tmp_path / ("t" * 100)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    monkeypatch.setenv("UNOBSERVED_COLD_START", "1")
    Path("helper.py").write_text("import sys\nFORKED = 'matplotlib' in sys.modules\n")
    cell = "import helper\nPage('small', globals()).record('forked', helper.FORKED)"
    with Kernels() as kernels:
        files = attempt(plan(find(notebook(cell)), {}), kernels, timeout=120)
    assert files["results.csv"].splitlines()[1].startswith(b"forked,,0")
    assert list(long.iterdir()) == []


def test_a_dead_launcher_is_replaced(notebook):
    with Kernels() as kernels:
        kernels._launcher.kill()
        kernels._launcher.wait()
        assert "run.json" in attempt(plan(find(notebook()), {}, html=False), kernels, timeout=120)


def test_a_job_planned_on_windows_runs_on_this_worker(notebook, monkeypatch):
    cell = "page = Page('s', globals())\npage.record('v', sum(page.read(f)['v'][0] for f in files))"
    job = plan(find(notebook(cell, parameters="files: list[File] = []")), {}, html=False)
    typed = [r"C:\Users\me\a.csv", r"data\b.csv", r"..\a.csv"]
    Path("t.csv").write_bytes(content := b"v\n2\n")
    job = dataclasses.replace(
        job,
        notebook=dataclasses.replace(job.notebook, folder=PureWindowsPath("C:/work")),
        given={"files": typed},
        recorded={"files": ["a.csv", "b.csv", "a.csv"]},
        files={text: PureWindowsPath("C:/work", text) for text in typed},
        hashes=dict.fromkeys(typed, provenance.file_hash(Path("t.csv"))),
    )
    fields, places = cluster.portable(job)
    assert b"pathlib" not in pickle.dumps(fields)
    with Kernels() as kernels:
        monkeypatch.setattr(cluster, "_worker_kernels", lambda: kernels)
        files = cluster.run_point(
            fields, provenance.library_hash(), 120, dict.fromkeys(places, content)
        )
    assert files["results.csv"].splitlines()[1].startswith(b"v,,6")


def test_a_cluster_that_loses_its_last_worker_ends_the_sweep(notebook, monkeypatch):
    from distributed import LocalCluster

    options = {"processes": False, "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, host="127.0.0.1", **options) as local:
        portable = cluster.portable

        def once_the_worker_has_gone(job):
            local.sync(local.workers[0].close)
            return portable(job)

        monkeypatch.setattr(cluster, "portable", once_the_worker_has_gone)
        with pytest.raises(uo.UnobservedError, match="no workers left"):
            uo.sweep(notebook(), {"x": [1]}, scheduler=local.scheduler_address, timeout=0.5)


def test_line_endings_change_no_hash(notebook, monkeypatch):
    path = Path(notebook())
    before = find(path).fingerprint
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda self: read(self).replace(b"\n", b"\r\n"))
    assert find(path).fingerprint == before


def test_a_console_without_greek(notebook, command):
    name = notebook(parameters="prior = 1  # Of log Σ.")
    process = command("list", name, PYTHONIOENCODING="cp1252")
    assert r"Of log \u03a3." in process.communicate()[0]
    assert process.returncode == 0
