"""The only importer of pyopencl: devices, builds, buffers, launches and the child process."""
