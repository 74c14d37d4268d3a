"""Simulated cohorts, genes, annotations and traits."""
