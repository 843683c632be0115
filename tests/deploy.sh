# shellcheck shell=bash
# The steps of tests/run that check what is shipped: the dependencies, and the files in deploy/.

# Advisories are left out, since they need the network.
step_deny() {
    command -v cargo-deny >/dev/null || use_conda cargo-deny cargo-deny cargo-deny=0.19.0
    local manifest
    for manifest in Cargo.toml plugins/Cargo.toml; do
        cargo-deny --locked --manifest-path "$manifest" check --config "$PWD/deny.toml" licenses bans sources
    done
}

step_deploy() {
    command -v docker-compose >/dev/null || use_conda docker-compose docker-compose docker-compose
    use_callgate
    export REDIS_PASSWORD=unused AGENT_TOKEN=unused-but-long-enough MCP_URL=http://127.0.0.1:3000/mcp
    docker-compose --file deploy/compose.yaml config --quiet
    "$CALLGATE" validate -c deploy/policy/policy.yaml --state-dir "$SCRATCH/deploy"
    # A ConfigMap holds only the files that are named.
    grep -q 'files: .*policy/policy\.lock' deploy/kustomization.yaml
}
