"""Model conversion. These modules run in a process of their own, the only one that imports torch."""
