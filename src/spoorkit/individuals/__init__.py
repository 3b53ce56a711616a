"""Telling individuals apart, from photos or from footprint measurements."""
