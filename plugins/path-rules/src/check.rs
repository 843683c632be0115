//! Checks one absolute location against the roots and the lists.

use std::borrow::Cow;

use crate::location::{Location, Volume};
use crate::pattern::{Pattern, Reach};
use crate::protect::Protected;
use crate::refusal::Refusal;
use crate::request::{Access, Request, Syntax};
use crate::scope::Scope;
use crate::{code, glob, names, secrets};

pub(crate) struct Checker<'a> {
    scope: &'a Scope<'a>,
    /// Folders that the settings rely on and that are reached through a symlink, each with its real path.
    aliases: Vec<(&'a Location, Location)>,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(scope: &'a Scope<'a>, aliases: Vec<(&'a Location, Location)>) -> Self {
        Self { scope, aliases }
    }

    pub(crate) fn protected(&self) -> &[Protected] {
        &self.scope.settings.protect
    }

    pub(crate) fn check(
        &self,
        location: &Location,
        is_confined: bool,
        request: &Request<'_>,
    ) -> Result<(), Refusal> {
        let spellings = self.spellings(location);
        let below_root = spellings.iter().find_map(|spelling| self.scope.below_root(spelling));
        let depth = below_root.unwrap_or(&location.names).len();
        let mut forms = Vec::new();
        for Location { volume, names } in spellings.iter().map(Cow::as_ref) {
            forms.extend(
                names::for_matching(names)
                    .into_iter()
                    .map(|names| Location { volume: volume.clone(), names }),
            );
        }
        let mut refusals = vec![self.check_lists(&forms, depth, request.access)];
        if glob::applies(request) {
            for form in &forms {
                let files = glob::matches(form, &self.scope.settings, request.access)?.into_iter();
                refusals.extend(files.map(|file| self.check_lists(&[file], depth, request.access)));
            }
        }
        if is_confined {
            let place = self.check_place(location, below_root);
            refusals.push(place.or_else(|refusal| match request.syntax {
                Syntax::Guess if !refusal.is_outside() => Ok(()),
                _ => Err(refusal),
            }));
        }
        refusals.into_iter().filter_map(Result::err).min_by_key(Refusal::rank).map_or(Ok(()), Err)
    }

    /// The location, and the same place by way of each folder that the settings name through a symlink.
    fn spellings<'l>(&self, location: &'l Location) -> Vec<Cow<'l, Location>> {
        let through = |(folder, real): &(&Location, Location)| {
            let names = [folder.names.as_slice(), location.below(real)?].concat();
            Location::of(folder.volume.clone(), names).map(Cow::Owned)
        };
        [Cow::Borrowed(location)].into_iter().chain(self.aliases.iter().filter_map(through)).collect()
    }

    /// The location must be in a root, by names that stand for nothing else.
    fn check_place(&self, location: &Location, below_root: Option<&[String]>) -> Result<(), Refusal> {
        let names = match (&self.scope.roots, &location.volume) {
            (Some(roots), _) => below_root.ok_or_else(|| Refusal::outside(roots))?,
            // A share can be this machine's own disk under another name.
            (None, Volume::Share(_)) => return Err(Refusal::Share),
            (None, Volume::Posix) if self.scope.settings.deny.iter().any(Pattern::is_on_windows) => {
                return Err(Refusal::NoDrive);
            }
            (None, _) => &location.names,
        };
        let windows = location.volume.is_windows();
        // With no root to say otherwise, `/a/b` may well be on a Windows server's current drive.
        let has_short_names = windows || self.scope.roots.is_none() || location.is_on_wsl_drive();
        for name in names {
            if windows {
                names::check_on_windows(name)?;
            }
            if has_short_names && names::is_short(name) {
                return Err(Refusal::ShortName);
            }
        }
        Ok(())
    }

    /// `forms` are the folded spellings of one place, whose last `depth` names lie below its root.
    fn check_lists(&self, forms: &[Location], depth: usize, access: Access) -> Result<(), Refusal> {
        let settings = &self.scope.settings;
        let refuse = |(glob, reach): (&str, Reach), refusal: fn(String) -> Refusal| match reach {
            Reach::Inside => Err(refusal(glob.to_owned())),
            Reach::Above if access.takes_folder() => Err(Refusal::Holds(glob.to_owned(), access)),
            _ => Ok(()),
        };
        let is_exempt = |patterns: &[Pattern]| {
            forms.iter().any(|form| patterns.iter().any(|pattern| pattern.reach(form) == Reach::Inside))
        };
        for form in forms {
            settings.protect.iter().try_for_each(|protected| protected.check(form, access))?;
        }
        for form in forms {
            for pattern in &settings.deny {
                refuse((&pattern.glob, pattern.reach(form)), Refusal::Denied)?;
            }
            if !is_exempt(&settings.not_secret) {
                secrets::find(form, depth, access).map_or(Ok(()), |found| refuse(found, Refusal::Secret))?;
            }
            if access.changes() && !is_exempt(&settings.writable) {
                code::find(form, access).map_or(Ok(()), |glob| Err(Refusal::RunsCode(glob.to_owned())))?;
            }
        }
        Ok(())
    }
}
