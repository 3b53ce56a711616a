import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spoorkit import SpoorkitError
from spoorkit.individuals.landmarks import estimate_click_error, measure, to_ground

TRIANGLE = np.array([[2.0, 2], [5, 2], [2, 6]])
L_SHAPE = np.array([[1.0, 0], [10, 0], [0, 1], [0, 10]])


def photographed(points, camera):
    return cv2.perspectiveTransform(points[None], camera)[0].tolist()


@given(st.floats(0, 6.3), st.floats(0.02, 0.08), st.floats(-0.03, 0.03), st.floats(-0.03, 0.03))
def test_measurements_do_not_depend_on_the_cameras_angle(turn, scale, lean, tilt):
    cos, sin = scale * np.cos(turn), scale * np.sin(turn)
    for ruler, slant, corrected in (
        (L_SHAPE, [lean, tilt], "scale and perspective"),
        (L_SHAPE[:2], [0, 0], "scale only"),
    ):
        camera = np.array([[cos, -sin, 0.5], [sin, cos, 0.4], [0, 0, 1]]) @ [[1, 0, 0], [0, 1, 0], [*slant, 1]]
        points, said = to_ground(
            list(zip(photographed(ruler, camera), ruler.tolist(), strict=True)), photographed(TRIANGLE, camera)
        )
        found = measure(points)
        assert said == corrected
        assert [
            found[name] for name in ("length_1_to_2", "length_1_to_3", "length_2_to_3", "angle_at_1", "area")
        ] == pytest.approx([3, 4, 5, 90, 6], abs=1e-2)


@pytest.mark.parametrize(
    "ruler",
    [
        [((0, 0), (0, 0))],
        [((0, 0), (0, 0)), ((1, 0), (0, 0))],
        [((0, 0), (0, 0)), ((0.1, 0), (5, 0)), ((0.9, 0), (10, 0))],
        [((0.1, 0), (10, 0)), ((1, 0), (1, 0)), ((0, 0.1), (0, 1)), ((0, 1), (0, 10))],
    ],
)
def test_a_ruler_that_cannot_be_right_is_refused(ruler):
    with pytest.raises(SpoorkitError, match="ruler"):
        to_ground(ruler, [(0.2, 0.2), (0.4, 0.2), (0.3, 0.5)])


def test_click_error_shows_a_fragile_ruler():
    def estimate(readings):
        return estimate_click_error([((x / 30, y / 30), (x, y)) for x, y in readings], (2 * TRIANGLE / 30).tolist())

    # Both ends are 0.001 off along a ruler that is 0.3 long.
    assert estimate(L_SHAPE[:2]) == pytest.approx(2**0.5 * 0.001 / 0.3, rel=0.02)
    assert estimate([(1, 0), (10, 0), (0, 10), (10, 10)]) < 0.005
    assert estimate(L_SHAPE) > 0.02
