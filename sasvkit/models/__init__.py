"""Encoders, prompts, heads, losses and the branch that joins them."""
