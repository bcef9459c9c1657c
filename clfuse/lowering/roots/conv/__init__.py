"""Convolutions. `root.py` chooses a form, and writes the native one."""
