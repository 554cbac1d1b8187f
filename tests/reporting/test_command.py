"""Parameters and remedies on the command line, and a user's copy of a notebook."""

import shlex
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from unobserved import cli
from unobserved.core.errors import option, spell_options
from unobserved.reporting import notebooks
from unobserved.reporting.grids import expand
from unobserved.reporting.notebooks import copy, find
from unobserved.reporting.provenance import INTERFACE_VARIABLE
from unobserved.reporting.remedies import spell_remedies

DECLARED = """\
zeros: Literal["refuse", "keep"] = "refuse"
kinds: dict[str, str] = {}
cluster: str | None = "auto"
missing: list[str] = []
reading: dict[str, Any] = {}
"""


@pytest.fixture
def given(notebook, monkeypatch):
    """The parameters that these words of a command line set."""
    render = mock.Mock()
    monkeypatch.setattr("unobserved.reporting.runs.render_job", render)
    name = notebook(parameters=DECLARED)

    def parse(line):
        words = ["render", name, *shlex.split(line)]
        assert CliRunner().invoke(cli.commands, words, catch_exceptions=False).exit_code == 0
        return render.call_args.args[0].given

    yield parse
    spell_options()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-p zeros=keep -p cluster a=b", {"zeros": "keep", "cluster": "a=b"}),
        ("-p cluster=null -p missing=-99,-98", {"cluster": None, "missing": ["-99", "-98"]}),
        (
            "-p kinds a=id,b=amount -p kinds '{c: id}'",
            {"kinds": {"a": "id", "b": "amount", "c": "id"}},
        ),
        ("-f p.yml", {"cluster": None, "kinds": {"NO": "id", "2019": "amount"}}),
        ("-f p.yml -p cluster=school -p kinds={}", {"cluster": "school", "kinds": {}}),
    ],
)
def test_parameters(given, line, expected):
    Path("p.yml").write_text("cluster: null\nkinds:\n  NO: id\n  2019: amount\n")
    assert given(line) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("zeros", "keep"),
        ("cluster", None),
        ("cluster", "school's $name"),
        ("kinds", {'a, "b": `c`': "id", "null": "amount", "Größe (cm)": "amount"}),
        ("missing", ["-99", "don't know"]),
        ("decimal", ","),
        ("separator", "\t"),
        ("header", 3),
    ],
)
def test_a_remedy_can_be_pasted_as_it_is_spelt(given, monkeypatch, name, value):
    report = find("small.ipynb")
    expected = {name: value} if name in report.parameters else {"reading": {name: value}}

    def spelt(interface):
        monkeypatch.setenv(INTERFACE_VARIABLE, interface)
        spell_remedies(report.defaults)
        return option(name, value)

    words = subprocess.check_output(["sh", "-c", f"printf '%s\\0' {spelt('command')}"], text=True)
    assert given(shlex.join(words.split("\0")[:-1])) == expected
    Path("grid.yml").write_text(spelt("grid"), encoding="utf-8")
    assert [point.job.given for point in expand(report, "grid.yml")] == [expected]
    assert eval(spelt("python")) == expected
    exec(spelt("notebook"), {}, assigned := {})
    assert assigned == expected


def test_a_remedy_keeps_the_earlier_ones(given, monkeypatch):
    monkeypatch.setenv(INTERFACE_VARIABLE, "command")
    spell_remedies({"reading": {"header": 3}})
    assert given(option("decimal", ",")) == {"reading": {"header": 3, "decimal": ","}}


def test_the_command_spells_a_notebooks_remedy_for_itself(notebook, command):
    cell = """from unobserved.core.errors import option
page = Page("small", globals())
raise uo.InputError(f"Set {option('seed', 4)}.")"""
    assert (
        "Error: Set -p seed 4." in command("render", notebook(cell), "-p", "x=2").communicate()[0]
    )


def set_seed(path):
    path.write_bytes(path.read_bytes().replace(b"seed: int = 0", b"seed: int = 7"))


def test_a_copy_says_how_it_differs_from_the_shipped_notebook(monkeypatch):
    monkeypatch.setattr(notebooks, "_as_released", Path.read_bytes)
    path = copy("hongite", Path("mine.ipynb"))
    assert find(path).changes == ""
    set_seed(path)
    assert find(path).changes == "This notebook differs from the shipped hongite: it sets seed = 7."


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_shipped_notebook_edited_in_a_checkout_says_so(monkeypatch, tmp_path):
    (path := tmp_path / "studies" / "hongite.ipynb").parent.mkdir()
    path.write_bytes(find("hongite").source)
    who = "-c user.name=test -c user.email=test@example.org -c commit.gpgsign=false"
    for step in ("init", "add .", f"{who} commit -m first"):
        subprocess.run(["git", *step.split()], check=True, capture_output=True)
    for name in ("ROOT", "ANALYSIS"):
        monkeypatch.setattr(notebooks, name, tmp_path)
    assert find("hongite").changes == ""
    set_seed(path)
    assert find("hongite").changes.endswith("it sets seed = 7.")


def test_lab_opens_a_copy_and_never_replaces_it(monkeypatch, tmp_path):
    monkeypatch.setattr(cli, "find_spec", lambda name: name)
    monkeypatch.setattr(cli, "subprocess", started := mock.MagicMock())
    monkeypatch.setattr(cli, "signal", mock.Mock())
    CliRunner().invoke(cli.commands, ["lab", "hongite"])
    set_seed(path := tmp_path / "hongite.ipynb")
    CliRunner().invoke(cli.commands, ["lab", "hongite"])
    assert [call.args[0][1:] for call in started.Popen.call_args_list] == [
        ["-m", "jupyterlab", path]
    ] * 2
    assert find(path).defaults["seed"] == 7
