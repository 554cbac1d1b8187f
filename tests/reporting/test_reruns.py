"""Cells run again, and out of order, in one kernel, give what a clean run gives."""

import json
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

import unobserved as uo

OUTPUT = Path("unobserved-output")
START = 'page = Page("mine", globals())'
IMPORTS = "from unobserved.reporting.page import File, Page\nimport unobserved as uo"


class Session:
    """A kernel as a front end drives it: each cell has an id, and keeps its latest outputs."""

    def __init__(self, client):
        self.client, self.shown = client, {}

    def run(self, source, cell=None):
        cell = str(source if cell is None else cell)
        content = {"code": source, "silent": False, "allow_stdin": False, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata={"cellId": cell})
        self.client.shell_channel.send(request)
        self.shown[cell] = outputs = []
        while True:
            message = self.client.get_iopub_msg(timeout=300)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request["msg_id"]:
                continue
            if kind in ("display_data", "stream", "error"):
                outputs.append(content)
            elif kind == "update_display_data":
                for output in (x for each in self.shown.values() for x in each):
                    if output.get("transient") == content["transient"]:
                        output["data"] = content["data"]
            elif content.get("execution_state") == "idle":
                break
        for output in outputs:
            if "ename" in output:
                raise RuntimeError(f"{output['ename']}: {output['evalue']}\n{source}")
        return self.text(cell)

    def text(self, cell):
        outputs = self.shown[str(cell)]
        texts = (x.get("text") or x["data"].get("text/markdown", "") for x in outputs)
        return unescape("\n".join(texts))

    def state(self):
        paths = (path for path in OUTPUT.rglob("[!.]*") if path.is_file())
        # A netCDF file holds the time at which it was made.
        files = {str(x): x.suffix == ".nc" or x.read_text(encoding="utf-8") for x in paths}
        return {cell: self.text(cell) for cell in self.shown if cell.isdigit()} | files

    def restart(self):
        """Forget every name and output, without paying for the imports again."""
        self.run(f"get_ipython().reset()\nimport os; os.chdir({str(Path.cwd())!r})")
        self.shown.clear()


@pytest.fixture(scope="module")
def kernel():
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(extra_arguments=["--HistoryManager.enabled=False"])
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(timeout=120)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def lab(kernel):
    session = Session(kernel)
    session.restart()
    return session


def write_tables(name, seed):
    """A file for any template, and two halves of it to fuse. Each seed names other columns."""
    rng = np.random.default_rng(seed)
    values = np.exp(rng.normal(size=(80, 1)) / 3 + rng.normal(size=(80, 3)) / 3).round(4)
    table = pd.DataFrame(values, columns=[f"{name}_{letter}" for letter in "abc"])
    answers = table.gt(1).replace({True: "Yes", False: "No"}).assign(group=list("xxyz") * 20)
    answers.iloc[:40, 1:].to_csv(f"{name}_left.csv", index=False)
    answers.iloc[40:, [0, 3]].to_csv(f"{name}_right.csv", index=False)
    for row in range(0, 80, 7):
        table.iloc[row, row % 3] = np.nan
    table.to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    "report", [x for x in uo.list_reports() if x.kind == "template"], ids=lambda x: x.name
)
def test_a_template(report, lab):
    cells = json.loads(report.source)["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    reading = next(n for n, source in enumerate(code) if "page.read(" in source)

    def run(numbers, name):
        given = {"data": f"{name}.csv", "left": f"{name}_left.csv", "right": f"{name}_right.csv"}
        given |= {"imputations": 2, "draws": 100, "chains": 2}
        edits = [f"{key} = {value!r}" for key, value in given.items() if key in report.parameters]
        for n in numbers:
            lab.run("\n".join([code[n], *edits * (n == 1)]), n)
        return lab.state()

    write_tables("first", 0)
    write_tables("other", 1)
    every, down = range(len(code)), [1, *range(reading, len(code))]
    clean = run(every, "first")
    assert 'class="finding"' in clean["2"]
    for n in reversed(down[1:]):  # each cell again, from the last to the one that reads
        assert run([n], "first") == clean, code[n]

    other = run(down, "other")  # another file, from "The data" down
    assert [where for where, text in other.items() if "first_" in str(text)] == []
    assert "other_a" in other[str(OUTPUT / report.name / "results.csv")] + other["2"] + other["3"]
    assert run(every, "first") == clean  # Run All, in the same kernel


def test_other_data_voids_what_followed_from_the_old(lab):
    Path("a.csv").write_text("v\n1\n2\n")
    Path("b.csv").write_text("v\n3\n")
    reading = "table = page.read(data)"
    work = """page.finding("{n} {n:row|rows}.", n=len(table)); page.notice("Of «Ann».")
page.record("rows", len(table)); page.save(f"from_{data}", table)"""
    for source in [IMPORTS, "data: File = 'a.csv'", START, reading, work, reading]:
        lab.run(source)
    assert "2 rows." in lab.text(START)
    assert "Of «…»." in lab.text(START)
    assert {path.name for path in OUTPUT.rglob("*.csv")} == {"results.csv", "from_a.csv"}
    lab.run("data: File = 'b.csv'")
    lab.run(reading)
    assert (lab.text(START).strip(), list(OUTPUT.rglob("*.csv"))) == ("", [])
    lab.run(work)
    assert "1 row." in lab.text(START)
    assert pd.read_csv(OUTPUT / "mine" / "results.csv")["value"].tolist() == [1]


def test_a_new_kernel_removes_only_files_that_are_still_the_reports(lab):
    work = "for n in 'stale edited input'.split(): page.path(f'{n}.csv').write_text('v\\n1\\n')"
    for source in [IMPORTS, START, work]:
        lab.run(source)
    (OUTPUT / "mine" / "edited.csv").write_text("v\n22\n")
    (OUTPUT / "mine" / "own.csv").write_text("v\n3\n")
    lab.restart()
    for source in [IMPORTS, "data: File = 'unobserved-output/mine/input.csv'", START]:
        lab.run(source)
    assert {path.stem for path in OUTPUT.rglob("*.csv")} == {"edited", "own", "input"}


def test_a_default_edited_in_a_notebook_is_read_under_render_too(notebook, plain):
    declared = "names: list[str] = 'ab, c'\ncodes: list = ['1']\nodd: int = 0.5"
    work = "Page('small', globals()).record('n', len(names) + len(codes[0]) + odd)"
    assert uo.render(notebook(work, parameters=declared)).tidy()["value"].item() == 3.5


def test_parameters_are_read_as_on_the_command_line(lab):
    declared = (
        "weights: list[str] = {}\nmissing: list[str] = [-99]\nn: int = 1\nn = '3'\nloose = '4'"
    )
    for source in [IMPORTS, declared.format("'w'"), START, "result = 'not a parameter'", START]:
        lab.run(source)
    assert lab.run("print(weights, missing, n + 1, repr(loose))") == "['w'] ['-99'] 4 '4'\n"
    lab.run(declared.format("'a, b'"))
    shown = lab.run("page.provenance()")
    assert '["a", "b"]' in shown
    assert "not a parameter" not in shown
    assert "must be int" in lab.run("n: int = 'many'")
    with pytest.raises(RuntimeError, match=f"no file 'absent.csv' in .*{Path.cwd().name}"):
        lab.run("page.read('absent.csv')")
