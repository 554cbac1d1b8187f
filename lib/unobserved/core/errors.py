"""Errors and warnings, and the checks that word them alike for every method.

A message names the column, the cause and the remedy.
"""

import difflib
import numbers
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.random import Generator


class UnobservedError(Exception):
    """Anything that this package refuses to do, with the reason."""


class InputError(UnobservedError, ValueError):
    """The data or an option cannot be used as given."""


class LimitError(InputError):
    """The request is past a stated limit, and was refused before any work."""


class UnobservedWarning(UserWarning):
    """Something that the reader of a result must know. Reports show these at the top."""


class DataWarning(UnobservedWarning):
    """Rows, columns or cells were treated in a way that the user may not expect."""


class ConvergenceWarning(UnobservedWarning):
    """A fit did not settle, or a sampler mixed poorly."""


def warn(message: str, category: type[UnobservedWarning] = DataWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    import inspect

    package = str(Path(__file__).parents[1])
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Around many like fits: pass on each different warning once, when they are done."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for each in {(each.category, str(each.message)): each for each in caught}.values():
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def refuse(problems: Iterable[str]) -> None:
    """Raise one error for all of these problems, if there are any."""
    found = list(dict.fromkeys(problems))
    if len(found) > 1:
        found = [f"There are {len(found)} things to settle.", *(f"- {each}" for each in found)]
    if found:
        raise InputError("\n".join(found))


def _as_keyword(name: str, value: Any) -> str:
    return f"{name}={value!r}"


_spelling: Callable[[str, Any], str] = _as_keyword


def option(name: str, value: Any) -> str:
    """A remedy as it is typed in the interface in use: ``zeros='keep'`` or ``-p zeros keep``."""
    return _spelling(name, value)


def spell_options(spelling: Callable[[str, Any], str] = _as_keyword) -> None:
    """Set how `option` spells a remedy in this process. A report does, for its own parameters."""
    global _spelling
    _spelling = spelling


def quote_cell(value: object) -> str:
    """A user's cell or row label in a message, marked so that `without_cells` can remove it."""
    text = " ".join(re.sub("[«»]", '"', str(value)).split())
    return f"«{text[:60]}{'…' * (len(text) > 60)}»"


def without_cells(message: str) -> str:
    """A message that is safe to store or publish."""
    return re.sub("«[^»]*»", "«…»", message)


def listing(names: Iterable[object], *, most: int = 6) -> str:
    """Names as a phrase for a message: ``'a', 'b' and 'c'``, cut short after `most`."""
    quoted = [repr(str(name)) for name in names]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most:,} more"]
    return in_series(quoted)


def in_series(items: Sequence[str]) -> str:
    """Phrases joined as ``a, b and c``."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence with the nearest of the known names or, if none is near, the choices."""
    spelt = {str(each).casefold(): each for each in known}
    near = difflib.get_close_matches(str(name).casefold(), spelt, n=1)
    if near:
        return f"Did you mean {str(spelt[near[0]])!r}?"
    return f"The choices are {listing(spelt.values(), most=20) or 'none'}."


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of an option's named choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} cannot be {value!r}. {suggest(value, choices)}")


def check_count(option: str, value: object, *, least: int = 1) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def check_share(option: str, value: object) -> None:
    """Refuse a value, such as an interval's level, that is not strictly between 0 and 1."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise InputError(f"{option} must lie between 0 and 1, such as 0.9, not {value!r}.")


def check_limit(what: str, size: float, limit: int, remedy: str) -> None:
    """Refuse a size past its stated limit. Call it before allocating anything of that size."""
    if size > limit:
        raise LimitError(f"Too many {what}: {size:,.0f}, and the limit is {limit:,}. {remedy}")


def random_generator(rng: Any) -> "Generator":
    """NumPy's Generator for the option `rng`."""
    import numpy as np

    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a whole number of at least 0 or a NumPy Generator, not {rng!r}."
        ) from None
