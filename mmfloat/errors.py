"""Mistakes that a user can put right."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Its message names the file, the value and the fix. The command line prints it without a traceback."""


class UnknownPartError(UserError):
    """A model file names a part of a network whose code is not imported."""


@contextmanager
def building(what: str) -> Iterator[None]:
    """A constructor that rejects its settings is reporting a mistake in a config."""
    try:
        yield
    except (TypeError, ValueError, KeyError, AssertionError, RuntimeError) as error:
        message = f"{what} cannot be built from its settings: {error!r}"
        if isinstance(error, TypeError):
            message += ". Where a config changes a 'type', _delete_=True drops the settings that it inherits"
        raise UserError(message) from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them."""
    options = sorted(choices)
    close = difflib.get_close_matches(word, options, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(options)}."
