"""Figures that only a study draws: one module to a study."""
