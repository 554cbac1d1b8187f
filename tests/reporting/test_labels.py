from itertools import combinations

import numpy as np
import pytest
from matplotlib.text import Text

from unobserved.figures.common import label_points
from unobserved.figures.theme import canvas


@pytest.mark.parametrize("spread", [0, 0.05, 0.4])
def test_labels_never_overprint_or_leave_the_axes(spread):
    points = np.random.default_rng(0).normal(0.3, spread, (30, 2)).clip(-1, 1)
    figure, ax = canvas(height=5)
    ax.set(xlim=(-1, 1), ylim=(-1, 1))
    labels = label_points(ax, points, [f"Part {'m' * (n % 7)}{n}" for n in range(30)])
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in labels]
    assert len(boxes) == 30
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)
