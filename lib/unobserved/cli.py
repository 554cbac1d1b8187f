"""The ``unobserved`` command. Each command imports what it needs, so that help comes at once."""

import io
import json
import os
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from unobserved import __version__
from unobserved.core.errors import InputError, UnobservedError

_PATH = click.Path(path_type=Path, readable=False)


class _Render(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Take ``-p KEY=VALUE`` as ``-p KEY VALUE``."""
        words: list[str] = []
        for word in args:
            key, equals, value = word.partition("=")
            joined = words[-1:] == ["-p"] and equals and key.isidentifier()
            words += [key, value] if joined else [word]
        return super().parse_args(ctx, words)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def commands() -> None:
    """Reports on what a data set did not record. NAME is a report, or the path of a notebook."""


@commands.command("list")
@click.argument("name", required=False)
def list_command(name: str | None) -> None:
    """List the reports, or one report's parameters."""
    from unobserved.reporting.notebooks import find, list_reports

    if name is not None:
        report = find(name)
        click.echo(f"{report.title or report.name}\n{report.question}\n")
        for each in report.parameters.values():
            default = json.dumps(each.default, ensure_ascii=False, default=str)
            click.echo(f"{each.name}: {each.type} = {default}\n    {each.meaning}".rstrip())
        return
    reports = list_reports()
    for kind, heading in [("template", "On your own data"), ("study", "Studies of the sources")]:
        click.echo(heading)
        for report in reports:
            if report.kind == kind:
                click.echo(f"  {report.name:<14}{report.question}")
    click.echo("\nFor a report's parameters: unobserved list NAME")


@commands.command("render", cls=_Render)
@click.argument("name")
@click.option(
    "-p",
    "pairs",
    nargs=2,
    multiple=True,
    metavar="KEY VALUE",
    help="Set a parameter; or KEY=VALUE.",
)
@click.option("-f", "--file", type=_PATH, help="Parameters in YAML; -p overrides them.")
@click.option("-o", "--output", type=_PATH, help="The run directory. [default: runs/NAME]")
@click.option("--pdf", is_flag=True, help="Write report.pdf too.")
def render_command(
    name: str, pairs: list[tuple[str, str]], file: Path | None, output: Path | None, pdf: bool
) -> None:
    """Run a report, and print the page to open."""
    from unobserved.reporting.jobs import plan
    from unobserved.reporting.notebooks import find
    from unobserved.reporting.parameters import gather_pairs, load_yaml
    from unobserved.reporting.runs import render_job

    notebook = find(name)
    if notebook.kind != "notebook" and Path(own := f"{notebook.name}.ipynb").is_file():
        click.echo(f"This is the shipped report. For yours: unobserved render {own}", err=True)
    parameters = (load_yaml(file) or {}) if file else {}
    if not isinstance(parameters, dict):
        raise InputError(f"{file} must have one line of 'name: value' for each parameter.")
    parameters |= gather_pairs(pairs, notebook.parameters)
    click.echo(render_job(plan(notebook, parameters, pdf=pdf, interface="command"), output).page)


@commands.command("sweep")
@click.argument("name")
@click.argument("grid", type=_PATH)
@click.option("-o", "--output", type=_PATH, help="The sweep directory. [default: runs/NAME-sweep]")
@click.option("-j", "--jobs", type=int, help="Points at once. [default: one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--timeout", default=3600.0, show_default=True, help="Seconds for each point.")
@click.option("--pages", is_flag=True, help="Render a page for every point.")
@click.option("--dry-run", is_flag=True, help="Check and list the points.")
def sweep_command(name: str, grid: Path, dry_run: bool, **options: Any) -> None:
    """Run a report over the GRID of parameters in a YAML file."""
    from unobserved.reporting.grids import expand
    from unobserved.reporting.notebooks import find
    from unobserved.reporting.sweeps import sweep

    if dry_run:
        points = expand(find(name), grid)
        for point in points:
            click.echo(f"{point.name} {json.dumps(point.job.given, ensure_ascii=False)}")
        click.echo(f"{len(points):,} points")
        return
    done = sweep(name, grid, **options)
    click.echo(done.page)
    if done.failures:
        raise UnobservedError(
            f"{len(done.failures)} of {len(done.points)} points failed, as the page lists. "
            f"The first: {next(iter(done.failures.values()))}"
        )


@commands.command("copy")
@click.argument("name")
@click.argument("path", type=_PATH, required=False)
def copy_command(name: str, path: Path | None) -> None:
    """Copy a report's notebook, to edit and render by its path."""
    from unobserved.reporting.notebooks import copy

    click.echo(copy(name, path))


@commands.command("lab")
@click.argument("name")
@click.argument("path", type=_PATH, required=False)
def lab_command(name: str, path: Path | None) -> None:
    """Open your own copy of a report in JupyterLab. The first time, make it."""
    from unobserved.reporting.notebooks import copy, find, place_of_copy

    if find_spec("jupyterlab") is None:
        raise UnobservedError("This needs JupyterLab: pip install jupyterlab")
    notebook = find(name)
    own = notebook.kind == "notebook" and path is None
    path = Path(name).expanduser() if own else place_of_copy(notebook, path)
    if not path.exists():
        copy(name, path)
    click.echo(f"Opening {path}. To make its page: unobserved render {path}")
    # Its kernel must be this Python, whatever others the user has installed.
    variables = os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"}
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", path.absolute()], env=variables
    ) as lab:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # JupyterLab asks before it stops
        signal.signal(signal.SIGTERM, lambda *_: lab.terminate())
    sys.exit(lab.returncode)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows code page has no Greek
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        commands()
    except (UnobservedError, OSError) as error:
        if os.environ.get("UNOBSERVED_TRACEBACK"):
            raise
        hint = " (Set UNOBSERVED_TRACEBACK=1 to see where.)" if hasattr(error, "__notes__") else ""
        sys.exit(f"Error: {error}{hint}")
