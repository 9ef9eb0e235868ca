"""The one error that users are meant to see."""

from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user can put right. The message gives the cause, then the remedy."""


def some(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items for a message, and count the rest."""
    quoted = [f"'{item}'" for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
