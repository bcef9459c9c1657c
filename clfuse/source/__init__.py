"""OpenCL C that someone else wrote: its signature, and its recording pass."""
