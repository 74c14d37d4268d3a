"""The figures of `study` and `evaluate`."""
