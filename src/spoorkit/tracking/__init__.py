"""Following animals through video."""
