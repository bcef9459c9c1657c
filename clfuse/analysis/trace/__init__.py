"""Which work-item touched which cell."""
