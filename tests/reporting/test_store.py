import errno
import itertools
import os
import random
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import unobserved as uo
from unobserved.reporting import store
from unobserved.reporting.runs import Run

NAMES = ["report.html", "results.csv", "imputed.csv", "tables/a.csv", "tables/b.csv"]


def run_of(label, names=NAMES):
    return store.sealed(
        {name: f"{label} {name}".encode() for name in names}, {"fingerprint": label}
    )


def contents(folder, *, hidden=True):
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {x: y.read_bytes() for x, y in paths.items() if y.is_file() and (hidden or x[0] != ".")}


@contextmanager
def before_each_step(action):
    """Call `action` before anything is written, made, moved or removed."""
    busy = []

    def spy(real):
        def step(*arguments, **options):
            if not busy:
                busy.append(True)
                try:
                    action()
                finally:
                    busy.clear()
            return real(*arguments, **options)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "mkdir", "rmdir", "unlink"):
            patch.setattr(os, name, spy(getattr(os, name)))
        patch.setattr(Path, "write_bytes", spy(Path.write_bytes))
        yield


def as_killed(folder, work):
    """A copy of the folder in each distinct state that a kill during `work` could leave."""
    states = {}

    def copy():
        state = (*sorted(folder.rglob("*")), *contents(folder).values())
        if state not in states:
            states[state] = shutil.copytree(folder, f"{folder}-{len(states)}")

    with before_each_step(copy):
        work()
    return list(map(Path, states.values()))


def scene(seed, folder):
    """An earlier run with an edited file and a stranger, a new run, and the folder after it."""
    rng = random.Random(seed)
    old, new = (run_of(label, ["report.html", *rng.sample(NAMES[1:], 2)]) for label in "AB")
    store.publish(old, folder)
    for name in ("report.html", "notes.txt"):
        (folder / name).write_text("mine")
    return new, contents(folder), new | {"report.edited.html": b"mine", "notes.txt": b"mine"}


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_at_any_step_leaves_the_old_run_or_the_new_one_whole(seed):
    new, before, after = scene(seed, folder := Path("run"))
    rng, outcomes = random.Random(seed), []
    for killed in as_killed(folder, lambda: store.publish(new, folder)):
        shown = contents(killed, hidden=False)  # to a reader who has not got this package
        assert shown.items() <= before.items() or shown.items() <= after.items()
        assert "run.json" not in shown or shown in (before, after)
        again = as_killed(killed, lambda killed=killed: Run(killed).manifest)
        for each in [killed, *rng.sample(again, min(3, len(again)))]:  # killed in recovering, too
            outcomes.append(Run(each).manifest["fingerprint"])
            assert contents(each) == {"A": before, "B": after}[outcomes[-1]]
    assert outcomes == sorted(outcomes)
    assert min(map(outcomes.count, "AB")) > 10
    assert contents(folder) == after


def test_an_error_at_any_step_leaves_one_run_whole_and_the_next_goes_on():
    for failing in itertools.count():
        new, before, after = scene(0, folder := Path(f"run{failing}"))
        steps = itertools.count()

        def fail(steps=steps, failing=failing):
            if next(steps) == failing:
                raise OSError(errno.ENOSPC, "No space left")

        with before_each_step(fail), suppress(uo.InputError, OSError):
            store.publish(new, folder)
        assert Run(folder).page.exists()
        assert contents(folder) in (before, after)
        store.publish(new, folder)
        assert contents(folder) == after
        if next(steps) <= failing:
            break
    assert failing > 20


def test_a_first_run_appears_all_at_once():
    (home := Path("runs")).mkdir()
    for killed in as_killed(home, lambda: store.publish(run_of("A"), home / "run")):
        assert contents(killed / "run") in ({}, run_of("A"))
        store.publish(run_of("B"), killed / "run")
        assert contents(killed / "run") == run_of("B")


def test_every_edited_version_of_an_output_is_kept(capsys):
    folder = Path("run")
    store.publish(run_of("A"), folder)
    for edit in ("first", "second"):
        (folder / "imputed.csv").write_text(edit)
        store.publish(run_of("A"), folder)
    kept = {"imputed.edited.csv": b"first", "imputed.edited-2.csv": b"second"}
    assert contents(folder) == run_of("A") | kept
    assert "imputed.edited-2.csv" in capsys.readouterr().err


def hold(monkeypatch, name, when=lambda: True):
    """As Windows treats a file that Excel has open."""
    rename = os.rename

    def refuse(source, target):
        if Path(source) == Path(name) and when():
            raise PermissionError(errno.EACCES, "It is being used by another process", str(source))
        rename(source, target)

    monkeypatch.setattr(os, "rename", refuse)


def test_a_file_open_in_excel_is_found_before_the_render(notebook, monkeypatch):
    store.publish(run_of("A"), Path("out"))
    hold(monkeypatch, "out/results.csv")
    monkeypatch.setattr("unobserved.reporting.runs.Kernels", None)
    with pytest.raises(uo.InputError, match=r"'results\.csv' in out is open in another program"):
        uo.render(notebook(), output="out")


def test_a_file_opened_during_the_render_loses_neither_run(notebook, plain, monkeypatch):
    store.publish(run_of("A"), Path("out"))
    hold(monkeypatch, "out/results.csv", when=Path("runs.log").exists)
    with pytest.raises(uo.InputError, match="The finished run is in") as error:
        uo.render(notebook(), {"x": 5, "log": "runs"}, output="out")
    assert contents(Path("out")) == run_of("A")
    spare = Path(str(error.value).split(" is in ")[1].removesuffix(" meanwhile."))
    assert Run(spare).manifest["parameters"]["x"] == 5
    shutil.rmtree(spare)


def test_a_read_only_directory_is_found_before_the_render(notebook, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    name = notebook()
    monkeypatch.setattr(os, "mkdir", refuse)  # no permission stops root
    monkeypatch.setattr("unobserved.reporting.runs.Kernels", None)
    with pytest.raises(uo.InputError, match="cannot be written: Permission denied"):
        uo.render(name)
