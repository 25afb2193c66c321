import numpy as np
import pytest

from mien.simulate.meshes import rasterise, vertex_normals

SQUARE = np.array([[0, 1, 2], [0, 2, 3]])


def square(low, high, depth):
    return np.array(
        [[low, low, depth], [high, low, depth], [high, high, depth], [low, high, depth]]
    )


def test_the_nearer_surface_hides_the_farther_and_values_are_interpolated():
    vertices = np.vstack([square(3.5, 6.5, 1.0), square(1.5, 20.0, 2.0)])
    x, y, depth = rasterise(vertices, np.vstack([SQUARE, SQUARE + 4]), 10).picture(vertices, -1).T
    expected = np.full((10, 10), -1.0)
    expected[2:, 2:], expected[4:7, 4:7] = 2, 1
    assert depth == pytest.approx(expected, abs=1e-4)
    assert (x[8, 3], y[8, 3]) == pytest.approx((8, 3), abs=1e-4)


def test_a_flat_surface_has_one_normal():
    assert vertex_normals(square(0, 5, 1.0), SQUARE) == pytest.approx(np.tile([0, 0, 1], (4, 1)))
