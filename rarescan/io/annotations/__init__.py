"""Annotation files, joined to the genotypes once per run. Start at `plan_annotations`."""

from rarescan.io.annotations.plan import AnnotationPlan, check_annotation_options, plan_annotations

__all__ = ["AnnotationPlan", "check_annotation_options", "plan_annotations"]
