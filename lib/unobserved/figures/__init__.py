"""Seaborn figures of results: one module to a method, in the one theme of `theme`."""
