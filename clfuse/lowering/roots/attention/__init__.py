"""Attention, with a running softmax. Each form is a module, and `root.py` chooses among them."""
