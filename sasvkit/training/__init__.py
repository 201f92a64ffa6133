"""Trains a branch. Start reading at run.py, which builds the phases that loop.py then runs."""
