//! What `wrap` has already offered to a policy, kept in comments so that it travels with the file.
//!
//! A tool that is seen but not listed was removed by the user, and must stay denied.

use std::collections::BTreeSet;
use std::path::Path;

use sha2::{Digest, Sha256};

const ABOUT: &str = "\
# `callgate wrap` adds the tools of new servers above. It knows those that it has seen by the
# hashes below, so one that you remove stays out. Delete them all, and it never edits this file.
";
const PREFIX: &str = "# seen (v1):";
const PER_LINE: usize = 7;

/// Hashes of the tools that were recommended, and of the wrapped servers that have not been scanned yet.
#[derive(Clone, Default, PartialEq)]
pub struct Seen(BTreeSet<String>);

impl Seen {
    /// Returns `None` for a policy that `wrap` may not edit.
    pub(crate) fn read(policy: &str) -> Option<Self> {
        let mut lines = policy.lines().filter_map(|line| line.trim_start().strip_prefix(PREFIX)).peekable();
        lines.peek()?;
        Some(Self(lines.flat_map(str::split_whitespace).map(String::from).collect()))
    }

    /// Returns the policy with these hashes in place of those that it had.
    pub(crate) fn write(&self, policy: &str) -> String {
        let hashes: Vec<_> = self.0.iter().map(String::as_str).collect();
        let mut lines: Vec<_> =
            hashes.chunks(PER_LINE).map(|it| format!("{PREFIX} {}\n", it.join(" "))).collect();
        lines.extend(hashes.is_empty().then(|| format!("{PREFIX}\n")));
        let mut block = Some(lines.concat());
        let mut text = String::new();
        for line in policy.split_inclusive('\n') {
            if !line.trim_start().starts_with(PREFIX) {
                text.push_str(line);
            } else if let Some(block) = block.take() {
                text.push_str(&if line.ends_with("\r\n") { block.replace('\n', "\r\n") } else { block });
            }
        }
        text.extend(block.map(|block| format!("\n{ABOUT}{block}")));
        text
    }

    /// Whether this server of this config was wrapped without a scan.
    pub fn awaits_scan(&self, config: &Path, server: &str) -> bool {
        self.0.contains(&server_hash(config, server))
    }

    /// Notes whether a later `wrap` should try to scan this server.
    pub fn set_awaits_scan(&mut self, config: &Path, server: &str, awaits: bool) {
        self.set(server_hash(config, server), awaits);
    }

    /// Whether the proxy of the server at this URL should scan it once the person has signed in.
    pub fn awaits_sign_in(&self, url: &str) -> bool {
        self.0.contains(&url_hash(url))
    }

    /// Notes whether that is so.
    pub fn set_awaits_sign_in(&mut self, url: &str, awaits: bool) {
        self.set(url_hash(url), awaits);
    }

    fn set(&mut self, hash: String, is_present: bool) {
        if is_present {
            self.0.insert(hash);
        } else {
            self.0.remove(&hash);
        }
    }

    pub(super) fn has_name(&self, tool: &str) -> bool {
        let name = hash(tool, 8);
        self.0.range(name.clone()..).next().is_some_and(|first| first.starts_with(&name))
    }

    /// Returns whether this advice is new for a tool of this name.
    pub(super) fn insert(&mut self, tool: &str, advice: &str) -> bool {
        self.0.insert(hash(tool, 8) + &hash(advice, 4))
    }
}

fn server_hash(config: &Path, server: &str) -> String {
    let config = std::fs::canonicalize(config).unwrap_or_else(|_| config.into());
    format!("?{}", hash(&format!("{}\0{server}", config.display()), 11))
}

fn url_hash(url: &str) -> String {
    format!("@{}", hash(url, 32))
}

fn hash(text: &str, digits: usize) -> String {
    hex::encode(Sha256::digest(text)).chars().take(digits).collect()
}
