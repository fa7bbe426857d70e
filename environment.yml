# conda env create -f environment.yml
# conda supplies Python. The libraries come from pip, at the versions that pyproject.toml requires.
name: tmgbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - --editable .[test]
