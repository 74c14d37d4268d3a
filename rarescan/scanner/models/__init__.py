"""Null models. This is the only part of a scan that knows what type a trait is."""
