"""Numbers as a reader would write them."""

import math
from typing import Any


def number(value: Any) -> str:
    """Whole numbers in full, and others to three digits."""
    if value is None or value != value:
        return ""
    if abs(value) < 1e12 and (float(value).is_integer() or 1000 <= abs(value) < 1e6):
        return f"{value:,.0f}"
    digits, _, exponent = f"{value:.3g}".partition("e")
    return f"{digits}e{int(exponent)}" if exponent else digits


def two_places(value: Any) -> str:
    return "" if value is None or value != value else f"{value:.2f}"


def p_value(neg_log10_p: float) -> str:
    """Write a p-value from its -log10, so that it may be smaller than any float."""
    if neg_log10_p != neg_log10_p or neg_log10_p < 300:
        return number(10.0**-neg_log10_p)
    exponent = math.floor(-neg_log10_p)
    return f"{10 ** (-neg_log10_p - exponent):.3g}e{exponent}"
