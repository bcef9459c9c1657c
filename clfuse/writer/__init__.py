"""How a kernel is spelt: the IR, the writer that builds it, and the passes that read it."""
