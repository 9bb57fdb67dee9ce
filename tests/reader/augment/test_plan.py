"""The plan that steps make."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from reader.augment.window import Window
from reader.format.geometry import move_boxes


@settings(max_examples=200)
@given(st.data())
def test_joined_warps_equal_steps_on_a_grid(data):
    grid = np.arange(144).reshape(12, 12)
    warp, plain = Window.whole(np.array([[12, 12]])), grid
    for _ in range(3):
        size = np.array([data.draw(st.integers(1, side)) for side in plain.shape])
        corner = np.array([data.draw(st.integers(0, slack)) for slack in plain.shape - size])
        flip = np.array([data.draw(st.booleans()) for _ in range(2)])
        warp = warp.crop(corner, size, size[None])
        warp = warp._replace(flip=warp.flip ^ flip)
        plain = np.flip(
            plain[corner[0] :, corner[1] :][: size[0], : size[1]], tuple(np.flatnonzero(flip))
        )
    y, x = np.divmod(grid.ravel(), 12)
    boxes, kept = move_boxes(np.column_stack([x, y, x + 1, y + 1]), warp.matrix, warp.size)
    assert np.flatnonzero(kept).tolist() == sorted(plain.ravel())
    assert plain[boxes[kept, 1].astype(int), boxes[kept, 0].astype(int)].tolist() == sorted(
        plain.ravel()
    )
