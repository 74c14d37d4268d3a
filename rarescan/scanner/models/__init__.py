"""Null models. This is the only part of a scan that knows what type a trait is."""

from rarescan.scanner.models.design import Design
from rarescan.scanner.models.gaussian import GaussianModel
from rarescan.scanner.models.logistic import LogisticModel
from rarescan.scanner.models.null_model import NullModel, Regression
from rarescan.scanner.models.responses import Response

__all__ = ["MODELS", "Design", "NullModel", "Regression", "Response"]

MODELS: dict[str, type[NullModel]] = {each.type: each for each in (GaussianModel, LogisticModel)}
