//! Keeps calls off Callgate's own files, with which an agent could change what it may do.

use crate::location::{Location, Origins, is_slash};
use crate::names::fold;
use crate::readings::percent_decode;
use crate::refusal::Refusal;
use crate::request::Access;

/// A protected file or folder, folded. It is no pattern, since a real path may have any character.
#[derive(Clone, Debug)]
pub(crate) struct Protected(pub(crate) Location);

impl Protected {
    pub(crate) fn parse(text: &str, origins: &Origins) -> Result<Self, String> {
        let Location { volume, names } =
            Location::resolve(text, origins).map_err(|refusal| format!("`protect`: `{text}` {refusal}"))?;
        Ok(Self(Location { volume, names: names.iter().map(|name| fold(name)).collect() }))
    }

    /// Refuses a folded path that is this or lies in it, and a move or deletion of a folder that holds it.
    pub(crate) fn check(&self, path: &Location, access: Access) -> Result<(), Refusal> {
        if path.volume != self.0.volume {
            Ok(())
        } else if path.names.starts_with(&self.0.names) {
            Err(Refusal::Protected)
        } else if access.takes_folder() && self.0.names.starts_with(&path.names) {
            Err(Refusal::HoldsProtected(access))
        } else {
            Ok(())
        }
    }
}

/// A path that cannot be resolved is refused anyway, but a person could be asked to approve it.
pub(crate) fn check_by_name(path: &str, all: &[Protected]) -> Result<(), Refusal> {
    let is_protected = |name: String| all.iter().any(|protected| protected.0.names.last() == Some(&name));
    let decoded = percent_decode(path).unwrap_or_default();
    let mut names = [path, &decoded].into_iter().flat_map(|text| text.split(is_slash)).map(fold);
    if names.any(is_protected) { Err(Refusal::Protected) } else { Ok(()) }
}
