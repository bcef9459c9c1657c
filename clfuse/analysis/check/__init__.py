"""Run a plan against NumPy, and say what is wrong."""
