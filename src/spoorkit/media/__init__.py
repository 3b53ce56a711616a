"""Finding and reading photos and videos."""
