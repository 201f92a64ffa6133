"""Lists, data directories, trials, scores and arks."""
