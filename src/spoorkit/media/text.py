"""Draw text in any script that a font on this computer covers.

Matplotlib lays the text out, because its wheels include font fallback and complex-script shaping on every platform.
Pillow has no fallback, and shapes Devanagari or Arabic only where the FriBiDi library happens to be installed.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image

_POINTS_PER_INCH = 72
_MAX_CHARACTERS = 200


@lru_cache(512)
def render_text(text: str, size_px: int) -> Image.Image:
    """Render one line as an 8-bit coverage mask that is cropped to its glyphs. Callers must not modify the mask."""
    from matplotlib import font_manager, ft2font  # slow to import

    text = text[:_MAX_CHARACTERS]
    font_paths = dict.fromkeys(filter(None, map(find_font_path, f" {text}")))
    font = font_manager.get_font(list(font_paths))
    font.set_size(size_px, _POINTS_PER_INCH)
    with warnings.catch_warnings(action="ignore"):  # Matplotlib warns for each character that it draws as a box
        font.set_text(text, flags=ft2font.LoadFlags.NO_BITMAP)
    font.draw_glyphs_to_bitmap()
    return Image.fromarray(font.get_image().copy())


@cache
def find_font_path(character: str) -> str | None:
    """Return the path of a scalable font that has a glyph for `character`, or None if no installed font has one."""
    from matplotlib import ft2font

    for path in _iterate_font_paths():
        with suppress(OSError, RuntimeError):  # a damaged or unreadable font file
            font = ft2font.FT2Font(path)
            is_outline_font = font.scalable and not font.face_flags & ft2font.FaceFlags.COLOR
            if is_outline_font and font.get_char_index(ord(character)):
                return path
    return None


def _iterate_font_paths() -> Iterator[str]:
    """Yield Matplotlib's DejaVu Sans, and then the system's fonts, which are only listed if they are needed."""
    import matplotlib

    yield str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    yield from _list_system_font_paths()


@cache
def _list_system_font_paths() -> list[str]:
    """Regular sans-serif faces come first. LastResort is excluded: it maps every character to a placeholder."""
    from matplotlib import font_manager

    def get_sort_key(path: str) -> tuple[bool, bool, int, str]:
        name = Path(path).name.casefold()
        return "sans" not in name, "regular" not in name, len(name), path

    return sorted((path for path in font_manager.findSystemFonts() if "LastResort" not in path), key=get_sort_key)
