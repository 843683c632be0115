# shellcheck shell=bash
# AssemblyScript plugins, for tests/run.

use_assemblyscript_guest() {
    use_node
}

# lint_assemblyscript PROJECT_DIR
lint_assemblyscript() (
    local style=(--indent-style=space --line-width=110) sources=() file
    cd "$1" || exit
    # Biome reads TypeScript, which has no decorators on functions, as host.ts needs.
    for file in ./*.ts ./*.js callgate/*.ts callgate/*.js; do
        [[ $file == callgate/host.ts ]] || sources+=("$file")
    done
    # AssemblyScript has no `import type`, and its `isFinite` does not coerce.
    biome format "${style[@]}" "${sources[@]}" &&
        biome lint --error-on-warnings --skip=style/useImportType --skip=suspicious/noGlobalIsFinite "${sources[@]}" &&
        node node_modules/assemblyscript/bin/asc.js --noEmit
)

# test_assemblyscript PROJECT_DIR TEST_COMMAND: runs the example's unit test, which stubs lookups.
test_assemblyscript() {
    cp examples/languages/assemblyscript/policy.test.js "$1" && (cd "$1" && bash -ec "$2")
}
