"""Mistakes that a user can put right."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Its message names the file, the value and the fix. The command line prints it without a traceback."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them."""
    options = sorted(choices)
    close = difflib.get_close_matches(word, options, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(options)}."
