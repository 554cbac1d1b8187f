"""Progress on standard error: live in a terminal, and a few plain lines in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

console = Console(
    stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False
)
_TEXT = TextColumn("{task.description}", markup=False)


@contextmanager
def status(name: str) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with each step of one long piece of work."""
    if not console.is_terminal:
        console.print(f"Running {name}")
    with _live(SpinnerColumn(), _TEXT, TimeElapsedColumn()) as live:
        task = live.add_task(f"{name}: starting")
        yield lambda step: live.update(task, description=f"{name}: {step}")


@contextmanager
def bar(name: str, total: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call as each of `total` pieces of work ends."""
    with _live(_TEXT, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()) as live:
        task = live.add_task(name, total=total)

        def advance(what: str) -> None:
            live.advance(task)
            if not console.is_terminal:
                console.print(f"[{live.tasks[0].completed:.0f}/{total}] {what}")

        yield advance


def _live(*columns: object) -> Progress:
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)  # type: ignore[arg-type]
