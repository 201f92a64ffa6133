"""Error rates and costs: arrays in, figures out."""
