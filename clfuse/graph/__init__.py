"""What to compute: symbolic tensors, the operator table, error bounds, and fusion into groups."""
