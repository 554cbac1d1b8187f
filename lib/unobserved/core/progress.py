"""A progress bar for a long fit. It appears only once the work has lasted a few seconds."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

PATIENCE = 3.0  # seconds


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[..., None]]:
    """Gives a function to call after each of `total` steps, or with the number of steps done.

    The bar is drawn on the process's own standard error, so it never enters a stored notebook.
    Where that is a log, it gets a plain line at each doubling of the time.
    """
    start, done, due = time.monotonic(), 0, PATIENCE
    draw: Callable[[], object] | None = None

    def advance(steps: int = 1) -> None:
        nonlocal done, due, draw
        done += steps
        if (elapsed := time.monotonic() - start) < due or (stream := sys.__stderr__) is None:
            return
        if not stream.isatty():
            print(f"{what}: {done:,} of {total:,} after {elapsed:.0f} s", file=stream, flush=True)
            due = 2 * elapsed
            return
        if draw is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(file=stream, force_jupyter=False)
            bar = stack.enter_context(Progress(console=console, transient=True))
            task = bar.add_task(what, total=total)
            draw = lambda: bar.update(task, completed=done)  # noqa: E731
        draw()

    with ExitStack() as stack:
        yield advance
