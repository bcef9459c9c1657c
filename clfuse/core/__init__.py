"""Plain values: errors, layouts, tilings, targets and options."""
