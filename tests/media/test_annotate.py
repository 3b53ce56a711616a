import numpy as np
import pytest

from spoorkit.core.observations import Kind, Observation
from spoorkit.core.taxon import Taxon
from spoorkit.media.annotate import annotate
from spoorkit.media.text import find_font_path, render_text
from tests.conftest import need


def test_accents_and_cyrillic_are_drawn_as_letters_not_as_one_empty_box():
    def drawn(label):
        seen = Observation(Kind.ANIMAL, Taxon.named([], label), 0.9, "")
        return annotate(np.zeros((40, 200, 3), np.uint8), [seen]).tobytes()

    assert len({drawn(label) for label in ("è", "ñ", "ж", "λ", "two\nlines")}) == 5


@pytest.mark.parametrize("labels", [("虎", "豹"), ("बाघ", "गाय"), ("เสือ", "ช้าง")])
def test_other_scripts_are_drawn_with_system_fonts(labels):
    need(find_font_path(labels[0][0]), "fonts-noto-core or fonts-noto-cjk")
    first, second = (render_text(f"#1 {label} 0.90", 20) for label in labels)
    assert first.tobytes() != second.tobytes()


def test_devanagari_conjunct_is_shaped_into_one_glyph():
    need(find_font_path("क"), "fonts-noto-core")
    assert render_text("क्ष", 40).width < 1.3 * render_text("क", 40).width


@pytest.mark.parametrize("text", ["", " ", "\U0010fffd", "$x^$"])
def test_unusual_text_renders_without_error(text):
    assert np.asarray(render_text(text, 20)).any() == bool(text.strip())
