"""A kernel's statements and expressions, and the passes over them."""
