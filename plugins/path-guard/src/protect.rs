//! Keeps calls off Callgate's own files, with which an agent could change what it may do.

use crate::change::Change;
use crate::location::{Location, Origins, Volume, is_slash};
use crate::names::{fold, for_matching};
use crate::readings;
use crate::refusal::Refusal;

/// A protected file or folder. It is no pattern, since a real path may have any character.
#[derive(Debug)]
pub(crate) struct Protected {
    volume: Volume,
    /// Folded.
    names: Vec<String>,
}

impl Protected {
    pub(crate) fn parse(text: &str, origins: &Origins) -> Result<Self, String> {
        let Location { volume, names } =
            Location::resolve(text, origins).map_err(|refusal| format!("`protect`: `{text}` {refusal}"))?;
        Ok(Self { volume, names: names.iter().map(|name| fold(name)).collect() })
    }

    /// Refuses a path that is this or lies in it, and a move or deletion of a folder that holds it.
    fn check(&self, volume: &Volume, names: &[String], change: Option<Change>) -> Result<(), Refusal> {
        match change {
            _ if *volume != self.volume => Ok(()),
            _ if names.starts_with(&self.names) => Err(Refusal::Protected),
            Some(change) if self.names.starts_with(names) => Err(Refusal::HoldsProtected(change)),
            _ => Ok(()),
        }
    }
}

pub(crate) fn check(
    path: &str,
    change: Option<Change>,
    all: &[Protected],
    origins: &Origins,
) -> Result<(), Refusal> {
    // A path that cannot be resolved is refused anyway, but a person could be asked to approve it.
    let by_name = |text: &str| {
        let is_protected = |name: String| all.iter().any(|protected| protected.names.last() == Some(&name));
        if text.split(is_slash).map(fold).any(is_protected) { Err(Refusal::Protected) } else { Ok(()) }
    };
    if all.is_empty() {
        return Ok(());
    }
    let Ok(readings) = readings::of(path) else { return by_name(path) };
    for reading in readings {
        let Ok(location) = Location::resolve(&reading, origins) else {
            by_name(&reading)?;
            continue;
        };
        for names in for_matching(&location.names) {
            all.iter().try_for_each(|protected| protected.check(&location.volume, &names, change))?;
        }
    }
    Ok(())
}
