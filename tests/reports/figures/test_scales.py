from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from rarescan.reports.figures.scales import GenomeAxis, scale_neg_log10_p, spread, thinned
from rarescan.reports.figures.style import Figure, plain


@pytest.mark.parametrize("top", [8, 5000])
def test_thinning_leaves_a_dot_within_a_pixel_of_every_point(top):
    rng = np.random.default_rng(0)
    x, y = rng.random(100_000), np.append(-np.log10(rng.random(99_998)), [np.nan, top])
    axes = Figure(4, 2).panel(0.5, 0.1, 3, 1.5, xlim=(0, 1))
    scale_neg_log10_p(axes, y)
    kept = thinned(axes, x, y)
    pixels = axes.transData.transform(np.column_stack([x, y]))
    assert len(kept) < 20_000
    assert KDTree(pixels[kept]).query(pixels[~np.isnan(y)], p=np.inf)[0].max() <= 1.01
    assert axes.get_ylim()[1] > top


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 10), st.floats(0.1, 1)), min_size=1, max_size=10))
def test_spread_labels_neither_overlap_nor_leave_the_axis(labels):
    wanted, widths = np.array(sorted(labels)).T
    centres = spread(wanted, widths, 0, 10)
    edges = np.column_stack([centres - widths / 2, centres + widths / 2]).ravel()
    assert (np.diff([0, *edges, 10]) > -1e-9).all()


def test_thousands_of_contigs_get_only_the_labels_that_fit():
    names, ends = [f"scaffold{n}" for n in range(3000)], np.full(3000, 1000)
    axes = Figure(11, 2).panel(0.5, 0.1, 10, 1.5)
    GenomeAxis.of(names, np.arange(3000), 0 * ends, ends).label(axes, "chromosome")
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert len(boxes) > 5
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_what_the_font_lacks_gets_a_stand_in():
    assert plain("größe $x$ 身\n") == "größe $x$ \ufffd\ufffd"
