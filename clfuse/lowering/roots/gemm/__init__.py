"""Matrix products. `root.py` chooses among the forms that the other modules write."""
