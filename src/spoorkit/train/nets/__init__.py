"""The networks: one encoder, one tuning loop, and a small head for each task."""
