"""From a group and its schedule to a kernel: one root, the operators after it, and the stores."""
