"""Backbones, prompts, heads and losses. Start reading at network.py, which joins them into a branch's network.

Equation numbers refer to the USE paper. Shapes use these letters: B windows in a batch, S samples, F filterbank frames,
T backbone frames, P prompts, D the backbone's width, N its layers and E the size of an embedding.
"""
