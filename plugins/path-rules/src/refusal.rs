//! Why a path is not allowed, in words that tell the agent what to send instead.

use std::fmt;

use crate::location::Location;
use crate::request::Access;

/// Why a path is not allowed. Its [`Display`](fmt::Display) text describes each variant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Refusal {
    Outside(String),
    NoRoots,
    Denied(String),
    Secret(String),
    RunsCode(String),
    Holds(String, Access),
    Protected,
    HoldsProtected(Access),
    Linked(Box<Refusal>),
    SettingsNeedHome,
    TooMany,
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

impl Refusal {
    /// Whether the path may be one of Callgate's own files. Such a call is denied, and never put to a person.
    pub fn is_protected(&self) -> bool {
        matches!(
            self.cause(),
            Self::Protected | Self::HoldsProtected(_) | Self::TooMany | Self::SettingsNeedHome
        )
    }

    /// Whether all that is wrong with the path is that it is outside the roots.
    pub fn is_outside(&self) -> bool {
        matches!(self.cause(), Self::Outside(_) | Self::NoRoots)
    }

    /// Whether the path is on the built-in list of secrets.
    pub fn is_secret(&self) -> bool {
        matches!(self.cause(), Self::Secret(_))
    }

    /// Orders refusals, with the one that a person most needs to know first.
    pub fn rank(&self) -> u8 {
        match self.cause() {
            _ if self.is_protected() => 0,
            _ if self.is_outside() => 3,
            Self::Denied(_) | Self::Secret(_) | Self::RunsCode(_) | Self::Holds(..) => 2,
            _ => 1,
        }
    }

    pub(crate) fn outside(roots: &[Location]) -> Self {
        let roots: Vec<_> = roots.iter().map(Location::to_string).collect();
        if roots.is_empty() { Self::NoRoots } else { Self::Outside(roots.join(", ")) }
    }

    pub(crate) fn linked(self) -> Self {
        Self::Linked(Box::new(self))
    }

    fn cause(&self) -> &Self {
        if let Self::Linked(cause) = self { cause } else { self }
    }
}

/// Reads as the rest of a sentence that starts with the argument's name, or with "the resource".
impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Outside(roots) => return write!(out, "is outside the allowed folders: {roots}"),
            Self::Denied(glob) => return write!(out, "is on the deny list (`{glob}`)"),
            Self::Secret(glob) => return write!(out, "may hold secrets (`{glob}`)"),
            Self::RunsCode(glob) => {
                return write!(out, "can run code or configure an agent if changed (`{glob}`)");
            }
            Self::Linked(cause) => return write!(out, "leads through a symlink to a path that {cause}"),
            Self::NoRoots => {
                "is in no known project, as `roots: auto` found none; list your project folders as this guard's \
                 `roots` in the policy"
            }
            Self::SettingsNeedHome => {
                "cannot be judged, as the settings use `~` and the server has no `home`; set it"
            }
            Self::TooMany => "is one of too many paths to check for symlinks; send a few hundred at a time",
            Self::Holds(glob, access) => {
                return write!(
                    out,
                    "may hold denied files (`{glob}`), so it cannot be {}",
                    access.participle()
                );
            }
            Self::Protected => "is one of Callgate's own files, which are protected",
            Self::HoldsProtected(access) => {
                return write!(out, "holds Callgate's own files, so it cannot be {}", access.participle());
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
