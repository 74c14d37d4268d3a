"""Tails for binary traits, where a few cases among a few carriers make scores far from normal."""
