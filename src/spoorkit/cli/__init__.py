"""The command line. Modules here import the heavy layers inside their commands, to keep `--help` quick."""
