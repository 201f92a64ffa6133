"""Sizes past which input is refused at once. docs/promises.md states them."""

MAX_AUDIO_SECONDS = 4 * 3600
MAX_LINE_CHARACTERS = 2**20
MAX_ARK_VALUES = 2**27  # in one entry; four hours of filterbanks fit
MAX_CONFIG_CHARACTERS = 2**20
MAX_SET_WEIGHT = 1000  # an epoch's order is held in memory, with one entry for each draw
