"""Reductions along rows that share a kernel with the steps that use them."""
