# shellcheck shell=bash
# Python plugins, for tests/run.

use_python_guest() {
    use_python
}

# lint_python PROJECT_DIR
lint_python() (
    local config=$PWD/tests/ruff.toml
    cd "$1" &&
        ruff check --no-cache --config "$config" . &&
        ruff format --no-cache --config "$config" --check . &&
        mypy --strict --cache-dir /dev/null callgate*.py policy.py
)
