# shellcheck shell=bash
# Zig's toolchain and linters, for tests/run.

use_zig() {
    use_conda zig "Zig 0.15" zig=0.15.2
}

# lint_zig PROJECT_DIR
lint_zig() (
    cd "$1" && zig fmt --check --ast-check ./*.zig callgate
)
