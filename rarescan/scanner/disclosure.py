"""Which results stay out of reports and run.json, because they are one person's value."""

from typing import Any

FEWEST_FOR_CASE_COUNTS = 5  # carriers; among fewer, all too often have the same status


def may_be_one_person(copies: Any) -> Any:
    """For variants or sets with these minor allele counts. Two copies may be one homozygote's."""
    return copies < 2.5


def has_lone_carrier(carriers: Any, maf: Any, people: int) -> Any:
    """For variants in a cohort of `people`. Faint dosages add carriers, but hardly any copies."""
    return (carriers == 1) | ((carriers > 1) & (2 * people * maf < 1.5))
