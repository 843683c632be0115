# shellcheck shell=bash
# JavaScript plugins, for tests/run.

use_javascript_guest() {
    use_node
}

# lint_javascript PROJECT_DIR
lint_javascript() (
    cd "$1" &&
        biome check --error-on-warnings --indent-style=space --line-width=110 callgate ./*.js &&
        tsc --project jsconfig.json
)
