"""One work-item, statement by statement: its variables, and the cells that it touches."""
