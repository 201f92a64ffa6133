"""The experiment folder: what it stores, and whether that is still current."""
