name: cfa
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - cxx-compiler
  - cmake
  - ninja
  - pip
  - pip:
      - --editable .[dev]
