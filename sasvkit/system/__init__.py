"""A finished system: verification, enrolled speakers and decisions."""
