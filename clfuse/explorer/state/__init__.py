"""The explorer apart from its widgets."""
