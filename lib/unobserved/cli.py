"""The ``unobserved`` command. Each command imports what it needs, so that help comes at once."""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from unobserved import __version__
from unobserved.core.errors import InputError, UnobservedError

app = typer.Typer(
    help="Reports on what a data set did not record.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A report, or the path of a notebook.")]


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(__version__)
        raise typer.Exit


@app.command("list")
def list_command(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the reports, or one report's parameters."""
    from unobserved.reporting.notebooks import find, list_reports

    if name is None:
        reports = list_reports()
        for kind, heading in [
            ("template", "On your own data"),
            ("study", "Studies of the sources"),
        ]:
            print(heading)
            for report in reports:
                if report.kind == kind:
                    print(f"  {report.name:<14}{report.question}")
        print("\nFor a report's parameters: unobserved list NAME")
        return
    report = find(name)
    print(f"{report.title or report.name}\n{report.question}\n")
    for each in report.parameters.values():
        default = json.dumps(each.default, ensure_ascii=False, default=str)
        print(f"{each.name}: {each.type} = {default}\n    {each.meaning}".rstrip())


@app.command("render")
def render_command(
    name: Name,
    pairs: Annotated[
        list[str] | None,
        typer.Option(
            "-p", "--parameter", metavar="KEY VALUE", click_type=(str, str), help="Set a parameter."
        ),  # type: ignore[call-overload]
    ] = None,
    file: Annotated[
        Path | None, typer.Option("-f", "--file", help="Parameters in YAML; -p overrides them.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The run directory. [default: runs/NAME]")
    ] = None,
    pdf: Annotated[bool, typer.Option("--pdf", help="Write report.pdf too.")] = False,
) -> None:
    """Run a report, and print the page to open."""
    from unobserved.reporting.parameters import load_yaml
    from unobserved.reporting.runs import render

    parameters = (load_yaml(file) or {}) if file else {}
    if not isinstance(parameters, dict):
        raise InputError(f"{file} must have one line of 'name: value' for each parameter.")
    print(render(name, parameters | dict(pairs or []), output=output, pdf=pdf).page)  # type: ignore[arg-type]


@app.command("sweep")
def sweep_command(
    name: Name,
    grid: Annotated[Path, typer.Argument(metavar="GRID", help="The values to run, in YAML.")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="The sweep directory. [default: runs/NAME-sweep]"),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("-j", "--jobs", help="Points at once. [default: one a core]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds allowed for each point.")] = 3600,
    pages: Annotated[bool, typer.Option("--pages", help="Render a page for every point.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and list the points.")] = False,
) -> None:
    """Run a report over a grid of parameters, and compare the results."""
    from unobserved.reporting.grids import expand
    from unobserved.reporting.notebooks import find
    from unobserved.reporting.sweeps import sweep

    if dry_run:
        points = expand(find(name), grid)
        for point in points:
            print(point.name, json.dumps(point.job.given, ensure_ascii=False))
        print(f"{len(points):,} points")
        return
    done = sweep(
        name, grid, output=output, jobs=jobs, scheduler=scheduler, timeout=timeout, pages=pages
    )
    print(done.page)
    if done.failures:
        first = next(iter(done.failures.values()))
        raise UnobservedError(
            f"{len(done.failures)} of {len(done.points)} points failed, as the page lists. "
            f"The first: {first}"
        )


@app.command("copy")
def copy_command(
    name: Name,
    destination: Annotated[Path | None, typer.Argument(metavar="[PATH]")] = None,
) -> None:
    """Copy a report's notebook, to edit and then render by its path."""
    from unobserved.reporting.notebooks import copy

    print(copy(name, destination))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (UnobservedError, OSError) as error:
        if os.environ.get("UNOBSERVED_TRACEBACK"):
            raise
        hint = " (Set UNOBSERVED_TRACEBACK=1 to see where.)" if hasattr(error, "__notes__") else ""
        sys.exit(f"Error: {error}{hint}")
