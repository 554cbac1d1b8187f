"""Run a notebook, render it and sweep it. Nothing here knows a method."""
