"""One module for each lesson, with its `EXERCISES` by name. The questions are in the notebooks."""
