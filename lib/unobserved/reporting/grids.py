"""A grid of parameters, and its points.

A list of values is crossed with the other lists, and a single value is fixed. For a parameter
that is itself a list, one list is fixed and a list of lists is crossed. ``points``, or a grid
that is a list, gives explicit combinations.
"""

import functools
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from unobserved.core.errors import InputError, check_limit, listing
from unobserved.reporting.inputs import map_text, texts, without_folders
from unobserved.reporting.jobs import Job, plan
from unobserved.reporting.notebooks import Notebook
from unobserved.reporting.parameters import load_yaml
from unobserved.reporting.provenance import digest, file_hash

MAX_POINTS = 10_000

Grid: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Point:
    """`name` depends on the parameters alone, so a point keeps its directory as a grid grows."""

    name: str
    job: Job
    swept: dict[str, Any]


def expand(notebook: Notebook, grid: Grid, *, pages: bool = False) -> list[Point]:
    """Every distinct point of a grid, checked."""
    content = load_yaml(Path(grid)) if isinstance(grid, str | os.PathLike) else grid
    if isinstance(content, list | tuple):
        explicit, content = content, {}
    elif isinstance(content, Mapping) and content:
        content = dict(content)
        explicit = [{}] if "points" in notebook.parameters else content.pop("points", [{}])
    else:
        raise InputError("A grid needs a line of 'name: [values]' for each parameter to sweep.")
    if not isinstance(explicit, list | tuple) or not all(isinstance(x, Mapping) for x in explicit):
        raise InputError("Explicit points must be a list, each item as {name: value, ...}.")
    named = list(dict.fromkeys(name for point in explicit for name in point))
    if twice := [name for name in named if name in content]:
        raise InputError(f"{listing(twice)} is set both in the points and beside them. Keep one.")

    axes = {name: value for name, value in content.items() if _is_axis(notebook, name, value)}
    if empty := [name for name, axis in {"points": explicit, **axes}.items() if not len(axis)]:
        raise InputError(f"The grid has no values for {listing(empty)}. Give some, or remove it.")
    size = len(explicit) * math.prod(map(len, axes.values()))
    check_limit("points in the grid", size, MAX_POINTS, "Use fewer values, or several sweeps.")

    jobs: dict[str, Job] = {}
    hash_of = functools.cache(file_hash)  # every point has the same version of a file
    for point, *values in itertools.product(explicit, *axes.values()):
        given = content | dict(point) | dict(zip(axes, values))
        job = plan(notebook, given, hash_of=hash_of, html=pages, interface="grid")
        jobs.setdefault(digest(notebook.defaults | job.given)[:12], job)
    labels = {name: _labels(name, list(jobs.values())) for name in [*named, *axes]}
    return [
        Point(name, job, {parameter: each[index] for parameter, each in labels.items()})
        for index, (name, job) in enumerate(jobs.items())
    ]


def _is_axis(notebook: Notebook, name: str, value: Any) -> bool:
    if not (isinstance(value, list | tuple | range) or getattr(value, "shape", None)):
        return False
    parameter = notebook.parameters.get(name)
    if parameter is not None and parameter.allows("list"):
        return any(isinstance(item, list | tuple) for item in value[:MAX_POINTS])
    return True


def _labels(name: str, jobs: list[Job]) -> list[Any]:
    """A parameter's value at each point. A file has only as much of its path as tells it apart."""
    values = [(job.notebook.defaults | job.given)[name] for job in jobs]
    inputs = {text: path for job in jobs for text, path in job.files.items()}
    files = {text: inputs[text] for text in texts(values) if text in inputs}
    depths = zip(*(path.parent.parts for path in files.values()))
    shared = len(list(itertools.takewhile(lambda parts: len(set(parts)) == 1, depths)))
    short = {text: "/".join(path.parts[shared or 1 :]) for text, path in files.items()}
    return without_folders(map_text(lambda text: short.get(text, text), values))
