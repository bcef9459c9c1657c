# The compiled parts. pip installs the rest from pyproject.toml: see tools/make_env.sh.
name: clfuse
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.13
  - pip
  - pyopencl
  - pocl
  - opencl-headers  # to compile the C host that Program.export writes
