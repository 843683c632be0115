//! The plugins that the binary carries.

macro_rules! bundle {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../../../plugins/dist/", $name, ".wasm")))),*]
    };
}

/// Their names and their code. A constant would be copied into the binary for each crate that uses it.
pub static BUNDLED: &[(&str, &[u8])] =
    bundle!["shell-guard", "path-guard", "url-guard", "sql-guard", "redact-secrets", "flow-guard"];

pub(super) fn code(name: &str) -> Option<&'static [u8]> {
    BUNDLED.iter().find(|(own, _)| *own == name).map(|(_, code)| *code)
}

pub(super) fn names() -> Vec<&'static str> {
    BUNDLED.iter().map(|(name, _)| *name).collect()
}
