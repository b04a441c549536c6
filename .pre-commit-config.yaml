# The hooks use the pinned tools that `make dev` installs.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: unsupported
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: unsupported
        types_or: [python, pyi]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: unsupported
        types_or: [python, pyi]
        pass_filenames: false
      - id: import-rules
        name: import rules
        entry: .venv/bin/python .ci/import_rules.py
        language: unsupported
        types_or: [python, pyi]
        pass_filenames: false
