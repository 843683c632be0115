# shellcheck shell=bash
# TypeScript plugins, for tests/run.

use_typescript_guest() {
    use_node
}

# lint_typescript PROJECT_DIR. The build has already checked the types.
lint_typescript() (
    cd "$1" && biome check --error-on-warnings --indent-style=space --line-width=110 ./*.ts
)
