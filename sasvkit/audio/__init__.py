"""Reading, windows, filterbanks and augmentation."""
