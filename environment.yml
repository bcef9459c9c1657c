name: clfuse
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.13
  - pip
  - pyopencl
  - pocl
