"""Branches made of models that were trained elsewhere, with one module for each kind of model."""
