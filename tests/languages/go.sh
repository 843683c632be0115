# shellcheck shell=bash
# Go's toolchain and linters, for tests/run.

use_go() {
    use_conda go "Go 1.26" go-nocgo=1.26.3
}

# lint_go PROJECT_DIR
lint_go() (
    cd "$1" &&
        gofmt -d . | diff /dev/null - &&
        go vet ./... callgate &&
        GOOS=wasip1 GOARCH=wasm go vet ./... callgate
)
