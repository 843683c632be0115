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

# test_go PROJECT_DIR TEST_COMMAND: runs the example's unit test, which stubs lookups. It then builds the
# plugin in go-runtime, and so runs that plugin's cases.
test_go() {
    cp examples/languages/go/plugin_test.go "$1" && (cd "$1" && bash -ec "$2") &&
        (cd "$1/.." && "$CALLGATE" plugin new go-runtime --lang go) &&
        cp tests/languages/go-runtime/* "$1/../go-runtime" &&
        "$CALLGATE" plugin build "$1/../go-runtime" --state-dir "$1/../state"
}
