//! Why a path is not allowed, in words that tell the agent what to send instead.

use std::fmt;

use crate::change::Change;

#[derive(Debug)]
pub(crate) enum Refusal {
    Outside(String),
    Denied(String),
    Secret(String),
    Holds(String, Change),
    Protected,
    HoldsProtected(Change),
    TooLong,
    Control,
    Padded,
    Expansion,
    Encoding,
    Url,
    UrlSuffix,
    UrlSeparator,
    UrlParent,
    NoBase,
    NoHome,
    OtherHome,
    NoDrive,
    Share,
    Device,
    AboveTop,
    ThroughSystem,
    Dots,
    Stream,
    TrailingDot,
    ShortName,
}

/// Reads as the rest of a sentence that starts with the argument's name, or with "the resource".
impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Outside(roots) => return write!(out, "is outside the allowed folders: {roots}"),
            Self::Denied(glob) => return write!(out, "is on the deny list (`{glob}`)"),
            Self::Secret(glob) => return write!(out, "may hold secrets (`{glob}`)"),
            Self::Holds(glob, change) => {
                return write!(
                    out,
                    "may hold denied files (`{glob}`), so it cannot be {}",
                    change.participle()
                );
            }
            Self::Protected => "is one of Callgate's own files, which are protected",
            Self::HoldsProtected(change) => {
                return write!(out, "holds Callgate's own files, so it cannot be {}", change.participle());
            }
            Self::TooLong => "is too long or too deeply nested",
            Self::Control => "has a NUL or another control character",
            Self::Padded => "starts with a quote or whitespace; give the bare path",
            Self::Expansion => "has a variable or a wildcard; spell the path out",
            Self::Encoding => "has overlong or many-layered percent-encoding",
            Self::Url => "is a URL other than a plain local `file:` one",
            Self::UrlSuffix => "is a URL with a query or a fragment; give the bare path",
            Self::UrlSeparator => "is a URL with a backslash or an encoded slash in its path; write `/`",
            Self::UrlParent => "is a URL with both `..` and a doubled or encoded slash; leave out the `..`",
            Self::NoBase => "is relative, and no `base` is set; give an absolute path",
            Self::NoHome => "starts with `~`, and no `home` is set; give an absolute path",
            Self::OtherHome => "starts with `~name`, which cannot be resolved; give an absolute path",
            Self::NoDrive => "depends on the current drive or folder; give a full path, such as C:\\folder",
            Self::Share => "names a network share that is not among the `roots`",
            Self::Device => "names a Windows device",
            Self::AboveTop => "climbs above the top of the file system",
            Self::ThroughSystem => "uses `..` in a system folder, whose links can lead anywhere",
            Self::Dots => "has a name of only dots and spaces, which some systems take for `..`",
            Self::Stream => "names an alternate data stream",
            Self::TrailingDot => "has a name that ends in a dot or a space, which Windows drops",
            Self::ShortName => "has a Windows short name, such as PROGRA~1; give the long name",
        };
        out.write_str(text)
    }
}
