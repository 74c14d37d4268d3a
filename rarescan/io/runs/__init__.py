"""A run's folder: its results, its record, and the state that later commands build on."""
