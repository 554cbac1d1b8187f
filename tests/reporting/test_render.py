import json
import signal
from pathlib import Path

import nbformat
import pytest

import unobserved as uo
from unobserved.reporting import store
from unobserved.reporting.jobs import plan
from unobserved.reporting.notebooks import find


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_is_repeatable_and_records_its_inputs_without_their_paths(notebook, plain, tmp_path):
    (data := tmp_path / "my {data}.csv").write_text("v\n1\n2\n")
    first = uo.render(notebook(), {"data": data, "seed": 3}, output="a")
    second = uo.render("small.ipynb", {"data": data.name, "seed": "3"}, output="b")
    files = {path.name: content for path, content in snapshot(first.path).items()}
    assert set(files) == {"report.html", "report.ipynb", "results.csv", "run.json"}
    assert files == {path.name: content for path, content in snapshot(second.path).items()}
    assert first.tidy()["value"].item() == pytest.approx(4 + 2.040919)
    assert first.manifest["parameters"]["data"] == first.manifest["inputs"][0]["name"] == data.name
    assert not any(tmp_path.name.encode() in content for content in files.values())

    job = plan(find("small.ipynb"), {"data": data, "seed": 3})
    assert store.is_current(first.path, job)
    data.write_text("v\n1\n3\n")
    assert not store.is_current(first.path, plan(job.notebook, job.given))


def test_a_failure_leaves_the_earlier_run_and_the_users_files_whole(notebook, plain):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    uo.render(notebook(), output="out")
    before = snapshot("out")
    with pytest.raises(uo.UnobservedError, match="Cell 3 failed with ZeroDivisionError"):
        uo.render("small.ipynb", {"x": 13}, output="out")
    assert snapshot("out") == before
    assert uo.render("small.ipynb", {"x": 2}, output="out").manifest["parameters"]["x"] == 2
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["results.csv", "run.json", "report.html"])
def test_a_file_that_is_not_a_runs_is_never_overwritten(notebook, name):
    Path(name).write_text("{}")
    with pytest.raises(uo.InputError, match=name):
        uo.render(notebook(), output=".")
    assert Path(name).read_text() == "{}"


def test_replacing_a_run_removes_only_what_it_wrote():
    def run(**files):
        return store.sealed(files, {"fingerprint": ""})

    folder = Path("run")
    store.publish(run(kept=b"1", stale=b"1", edited=b"1"), folder)
    (folder / "edited").write_text("mine now")
    with pytest.raises(uo.InputError, match="input 'kept'"):
        store.publish(run(kept=b"2"), folder, inputs=[folder / "kept"])
    store.publish(run(kept=b"2"), folder)
    assert sorted(path.name for path in folder.iterdir()) == ["edited", "kept", "run.json"]
    with pytest.raises(uo.InputError, match="'edited'"):
        store.publish(run(edited=b"2"), folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["render", "hongit"], "Did you mean 'hongite'"),
        (["render", "small.ipynb", "-p", "sead", "1"], "Did you mean 'seed'"),
        (["render", "small.ipynb", "-p", "x", "1.5"], "must be int"),
        (["render", "small.ipynb", "-p", "data", "absent.csv"], "no such file"),
        (["render", "small.ipynb", "-f", "absent.yml"], "Cannot read absent.yml"),
        (["render", "small.ipynb", "-o", "small.ipynb/out"], "a file is in the way"),
        (["render", "small.ipynb", "-p", "x", "-1"], "Error: x must not be negative."),
    ],
)
def test_a_mistake_gets_one_line_and_no_traceback(notebook, command, arguments, message):
    notebook()
    process = command(*arguments)
    lines = [line for line in process.communicate()[0].splitlines() if line != "Running small"]
    assert process.returncode == 1
    assert len(lines) == 1
    assert message in lines[0]


def test_list(command):
    assert "hongite" in command("list").communicate()[0]
    assert "seed: int = 0" in command("list", "hongite").communicate()[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_render_leaves_nothing(notebook, command, until, executions, alive, how):
    Path("p.yml").write_text("pause: 100\nlog: runs\n")
    process = command("render", notebook(), "-f", "p.yml")
    until(executions)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode
    until(lambda: not alive(executions()[0][2]))
    assert not Path("runs").exists()


def test_two_renders_at_once_beside_another_python3_kernel(notebook, command):
    (impostor := Path("jupyter/kernels/python3")).mkdir(parents=True)
    spec = {"argv": ["false"], "display_name": "Other", "language": "python"}
    (impostor / "kernel.json").write_text(json.dumps(spec))
    notebook("import matplotlib.pyplot as plt\nplt.plot(range(x));")
    path = str(Path("jupyter").resolve())
    runs = [
        command("render", "small.ipynb", "-p", "x", x, "-o", x, JUPYTER_PATH=path) for x in "25"
    ]
    assert [(run.communicate()[0], run.returncode)[1] for run in runs] == [0, 0]
    cells = [json.loads(Path(x, "report.ipynb").read_text())["cells"][-1] for x in "25"]
    images = [cell["outputs"][0]["data"]["image/png"].strip() for cell in cells]
    pages = [Path(x, "report.html").read_text() for x in "25"]
    assert [[image in page for page in pages] for image in images] == [[True, False], [False, True]]


def test_a_copied_notebook_renders_by_its_path(command, plain):
    assert command("copy", "hongite").communicate()[0].strip() == "hongite.ipynb"
    assert "exists already" in command("copy", "hongite").communicate()[0]
    page = uo.render("hongite.ipynb").page.read_text()
    assert "Figure 1" in page
    assert "@fig" not in page


def test_a_stock_notebook_keeps_its_pictures_and_survives_a_warning(quarto, capsys):
    Path("mine").mkdir()
    Path("mine/dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"><circle r="9"/></svg>')
    cells = [
        nbformat.v4.new_markdown_cell("Ask @nobody. ![A dot](dot.svg)"),
        nbformat.v4.new_code_cell("6 * 7"),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "mine/stock.ipynb")
    page = uo.render("mine/stock.ipynb").page.read_text()
    assert "<code>42</code>" in page
    assert 'src="dot.svg"' not in page
    assert "nobody" in capsys.readouterr().err
