# shellcheck shell=bash
# Zig's toolchain and linters, for tests/run.

ZIG_VERSION=0.17.1

# Zig's makers publish it on PyPI, where it is newer than on conda-forge.
use_zig() {
    local folder=$TOOLS/zig-$ZIG_VERSION
    if [[ ! -e $folder/.installed ]]; then
        use_python
        pip install --quiet --upgrade --target "$folder" "ziglang==$ZIG_VERSION"
        touch "$folder/.installed"
    fi
    PATH=$folder/ziglang:$PATH
}

# lint_zig PROJECT_DIR
lint_zig() (
    cd "$1" && zig fmt --check --ast-check ./*.zig callgate
)

# test_zig PROJECT_DIR TEST_COMMAND: runs the example's unit test, which stubs lookups.
test_zig() (
    cd "$1" && bash -ec "$2"
)
