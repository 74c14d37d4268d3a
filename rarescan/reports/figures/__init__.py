"""Figures. Import these modules only to draw: they load Matplotlib."""
