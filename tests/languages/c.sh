# shellcheck shell=bash
# C's toolchain and linters, for tests/run.

# shellcheck source=tests/languages/zig.sh
source tests/languages/zig.sh

use_c() {
    use_zig
}

# lint_c PROJECT_DIR
lint_c() (
    command -v gcc >/dev/null || skip "needs gcc"
    cd "$1" && gcc -std=c11 -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Werror ./*.c callgate/*.c
)

# test_c PROJECT_DIR TEST_COMMAND: runs the example's unit test, which stubs lookups.
test_c() {
    cp examples/languages/c/plugin_test.c "$1" && (cd "$1" && bash -ec "$2")
}
