"""The explorer's pictures."""
