"""Counts, land cover and trails, from the air."""
