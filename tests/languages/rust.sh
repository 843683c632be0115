# shellcheck shell=bash
# Rust's toolchain and linters, for tests/run.

use_rust() {
    use_rust_wasm
    # Tests and lints keep what they compile. `plugin build` must find its module all the same.
    export CARGO_TARGET_DIR=$TARGET/wasm
}

# lint_rust PROJECT_DIR
lint_rust() (
    style=$PWD/rustfmt.toml
    cd "$1" &&
        cargo fmt --check -- --config-path "$style" &&
        cargo clippy --target "$WASM_TARGET" -- -D warnings
)
