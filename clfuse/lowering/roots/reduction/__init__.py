"""Reductions over any axes, with the elementwise steps before and after them."""
