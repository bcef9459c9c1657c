"""Handing the course out and marking it: the work of `clfuse lab`, `handout` and `mark`."""
