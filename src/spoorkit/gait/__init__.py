"""Poses, gait traits and lameness."""
