"""Rules that join ASV and CM scores, and their thresholds."""
