"""A run is what its manifest says, and is kept only while that stays true."""

import os
from pathlib import Path

import nbformat
import pytest

import unobserved as uo
from unobserved.reporting import store
from unobserved.reporting.jobs import plan
from unobserved.reporting.notebooks import find

# The first point waits while "someone else" edits the file.
EDITS = """\
import subprocess, sys
page = Page("small", globals())
page.record("v", {read}["v"].sum())
if x == 1 and Path("edit").exists():
    subprocess.run([sys.executable, "-S", "-c", "open('t.csv', 'w').write('v\\\\n20\\\\n')"])
"""


@pytest.mark.parametrize(
    ("declared", "read"),
    [
        ("data: File = 't.csv'", "page.read(data)"),
        ("data = 't.csv'", "__import__('pandas').read_csv(data)"),
        ("", "page.read('t.csv')"),
    ],
)
def test_an_input_edited_during_a_sweep_never_mixes_versions(notebook, plain, declared, read):
    name = notebook(
        "from pathlib import Path", EDITS.format(read=read), parameters=f"x = 0\n{declared}"
    )
    Path("t.csv").write_text("v\n10\n")
    Path("edit").touch()
    done = uo.sweep(name, {"x": [0, 1, 2]}, jobs=1)
    assert done.tidy()["value"].nunique() == 1
    assert done.failures
    assert all("'t.csv' changed" in error for error in done.failures.values())
    Path("edit").unlink()
    Path("t.csv").write_text("v\n10\n")
    assert uo.sweep(name, {"x": [0, 1, 2]}).tidy()["value"].tolist() == [10] * 3


def test_listed_files_files_read_and_own_modules_are_inputs(notebook, plain, tmp_path):
    for name in ("a.csv", "b.csv", "c.csv"):
        Path(name).write_text("v\n1\n")
    Path("helper.py").write_text("HALF = 0.5\n")
    cell = """page = Page("small", globals())
import helper
page.record("v", helper.HALF * sum(page.read(f)["v"].sum() for f in [*files, folder / "c.csv"]))
page.provenance()"""
    declared = "from pathlib import Path\nfiles: list[str] = []\nfolder = Path('elsewhere')"
    given = {"files": [tmp_path / "a.csv", "b.csv"], "folder": tmp_path}
    run = uo.render(notebook(cell, parameters=declared), given)
    assert run.tidy()["value"].item() == 1.5
    names = sorted(each["name"] for each in run.manifest["inputs"])
    assert names == ["a.csv", "b.csv", "c.csv", "helper.py"]
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in run.path.iterdir())
    for path in map(Path, names):
        assert store.is_current(run.path, plan(find("small.ipynb"), given))
        content, times = path.read_bytes(), path.stat()
        path.write_bytes(content.replace(b"1", b"2").replace(b"5", b"6"))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert not store.is_current(run.path, plan(find("small.ipynb"), given))
        path.write_bytes(content)


def test_no_time_stamp_stands_for_a_files_content(notebook, monkeypatch):
    (path := Path("t.csv")).write_text("v\n1\n")
    report, frozen = find(notebook()), path.stat()
    monkeypatch.setattr(Path, "stat", lambda *_, **__: frozen)  # Windows keeps st_ctime so
    before = plan(report, {"data": path}).fingerprint
    path.write_text("v\n2\n")
    assert plan(report, {"data": path}).fingerprint != before


def test_a_notebook_may_rewrite_a_file_that_its_parameter_names(notebook, plain):
    Path("out.txt").write_text("old")
    uo.render(
        notebook(
            "print(open(out).read(), 'new', file=open(out, 'a'), flush=True)",
            parameters="out = 'out.txt'",
        )
    )
    assert "new" in Path("out.txt").read_text()


def test_parameters_that_papermill_injected_earlier_are_dropped(notebook, plain):
    name = notebook("Page('small', globals()).record('k', k)", parameters="k = 3")
    content = nbformat.read(name, 4)
    injected = nbformat.v4.new_code_cell("k = 4", metadata={"tags": ["injected-parameters"]})
    content.cells.insert(2, injected)
    nbformat.write(content, name)
    run = uo.render(name)
    assert run.tidy()["value"].item() == run.manifest["parameters"]["k"] == 3


def test_a_stored_error_quotes_no_cell(notebook, plain, capsys):
    Path("t.csv").write_text("who\nAda Lovelace\n")
    cell = """import pandas as pd
from unobserved.core.errors import quote_cell
who = pd.read_csv("t.csv")["who"]
if x == 1:
    raise uo.InputError(f"Column 'who' holds {quote_cell(who[0])}.")
if x == 2:
    who.astype(float)
if x == 3:
    try:
        {}[who[0]]
    except KeyError as error:
        error.add_note(who[0])
        raise RuntimeError(f"bad row:\\n{who[0]}") from error
misspelt"""
    done = uo.sweep(notebook(cell), {"x": [1, 2, 3, 4]})
    assert list(done.failures.values()) == [
        "Column 'who' holds «…».",
        "Cell 3 failed with ValueError.",
        "Cell 3 failed with RuntimeError.",
        "Cell 3 failed with NameError: name 'misspelt' is not defined",
    ]
    stored = b"".join(path.read_bytes() for path in done.path.rglob("*.*"))
    assert b"Lovelace" not in stored
    assert b"who.astype(float)" in stored
    assert capsys.readouterr().err.count("Ada Lovelace") == 3


def test_an_example_that_another_package_carries_leaves_no_path(notebook, plain):
    name = notebook('Page("small", globals()).read(None, example="stocks");')
    run = uo.render(name)
    assert [set(each) for each in run.manifest["inputs"]] == [{"name", "sha256", "shipped"}]
    assert store.is_current(run.path, plan(find(name), {}))
