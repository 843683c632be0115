//! Cedar's parser and evaluator recurse with large frames, so this plugin needs more stack than the others are given.

const STACK_BYTES: usize = 1 << 20;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32") {
        println!("cargo::rustc-link-arg=-zstack-size={STACK_BYTES}");
        // The names of Cedar's functions are a seventh of the module, and mean nothing to a policy's author.
        println!("cargo::rustc-link-arg=--strip-all");
    }
}
