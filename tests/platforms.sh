# shellcheck shell=bash
# The platforms step of tests/run: Clippy on the host's code as macOS and Windows see it. Nothing is linked or run.

step_platforms() {
    cargo clippy --version >/dev/null 2>&1 || skip "needs Clippy: rustup component add clippy"
    lint_target aarch64-apple-darwin
    lint_target x86_64-pc-windows-msvc
}

# lint_target TRIPLE: shares the target folder, so that macros and build scripts are not compiled again.
lint_target() {
    local triple=$1 name=${1//-/_}
    echo "-- $triple"
    use_rust_target "$triple"
    # A type check needs none of the dependencies' C code, so no compiler for the target is called.
    export "CC_$name=true" "AR_$name=$PWD/tests/fixtures/empty-archive"
    CARGO_TARGET_DIR=$TARGET cargo_locked clippy --target "$triple" --workspace --all-targets --keep-going -- -D warnings
}
