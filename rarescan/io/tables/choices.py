"""Finds the trait, set or other name that a user typed among those that there are."""

from collections.abc import Sequence
from difflib import get_close_matches

from rarescan.errors import InputError

_SUGGESTED = 5


def position_of(name: str, names: Sequence[str], *, absent: str) -> int:
    """In any letter case, and with or without the quote that our tables put before a formula.

    `absent` starts the error, as in "the run has no trait".
    """
    if name in names:
        return names.index(name)
    folded, wanted = [each.casefold() for each in names], str(name).casefold().removeprefix("'")
    if folded.count(wanted) == 1:
        return folded.index(wanted)
    near = [names[folded.index(each)] for each in get_close_matches(wanted, folded, _SUGGESTED)]
    shown = near or names[:_SUGGESTED]
    more = ", among others" * (len(shown) < len(names))
    raise InputError(f"{absent} {name!r}. It has {', '.join(shown)}{more}")
