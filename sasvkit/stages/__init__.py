"""The work of each command, as an importable function."""
