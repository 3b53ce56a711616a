"""The Python API: whole tasks that join the layers below, with progress and resuming."""
