version: 2

build:
  os: ubuntu-24.04
  # This interpreter only installs uv, which provides the one that .python-version names.
  tools:
    python: "3.14"
  jobs:
    create_environment:
      - python -m pip install uv
      - python -m uv venv --seed "$READTHEDOCS_VIRTUALENV_PATH"
    install:
      - '"$READTHEDOCS_VIRTUALENV_PATH/bin/python" -m pip install ".[docs]"'

sphinx:
  configuration: docs/conf.py
  fail_on_warning: true
