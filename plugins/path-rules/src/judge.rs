//! Judges a call's paths by their text, and by where their symlinks lead.

use std::collections::{BTreeMap, BTreeSet};

use crate::check::Checker;
use crate::files::Files;
use crate::location::{Location, Volume};
use crate::protect;
use crate::refusal::Refusal;
use crate::request::{Request, Syntax};
use crate::rules::Rules;
use crate::scope::{Place, Scope};

/// The most real paths that Callgate finds for one call.
const MAX_LOOKUPS: usize = 1024;

type Places = Vec<Result<Place, Refusal>>;

impl Rules {
    /// Judges each request. Give all of a call's paths at once, since their symlinks then take one lookup round.
    pub fn judge(&self, requests: &[Request<'_>], files: &impl Files) -> Vec<Result<(), Refusal>> {
        let scope = match Scope::new(self, files.folders()) {
            Ok(scope) => scope,
            Err(refusal) => return vec![Err(refusal); requests.len()],
        };
        let places: Vec<Places> = requests.iter().map(|request| scope.places(request)).collect();
        let Some(links) = Links::look_up(&scope, &places, files) else {
            return vec![Err(Refusal::TooMany); requests.len()];
        };
        let anchors = anchors(&scope).filter(|_| !links.0.is_empty());
        let anchors = anchors.filter_map(|folder| Some((folder, links.real(&folder.to_string())?.ok()?)));
        let checker = Checker::new(&scope, anchors.filter(|(folder, real)| *folder != real).collect());
        requests
            .iter()
            .zip(&places)
            .map(|(request, places)| judge_one(request, places, &checker, &links))
            .collect()
    }
}

/// Gives the gravest refusal, so that a person is never asked about a protected file or told the lesser cause.
fn judge_one(
    request: &Request<'_>,
    places: &Places,
    checker: &Checker<'_>,
    links: &Links,
) -> Result<(), Refusal> {
    // Text that cannot be resolved may be no path at all, unless it has what only a padded or climbing path has.
    let is_doubtful = request.syntax == Syntax::Guess
        && !["../", "..\\", "/./", "////"].into_iter().any(|part| request.path.contains(part));
    let mut refusals = Vec::new();
    for place in places {
        if place.as_ref().map_or(!is_doubtful, |place| place.location.is_per_process()) {
            refusals.extend(protect::check_by_name(request.path, checker.protected()).err());
        }
        match place {
            Err(_) if is_doubtful => {}
            Err(refusal) => refusals.push(refusal.clone()),
            Ok(place) => {
                let check = |location: &Location| checker.check(location, place.is_confined, request);
                refusals.extend(check(&place.location).err());
                if place.location.volume == Volume::Unknown || links.0.is_empty() {
                    continue;
                }
                for real in spellings(place).filter_map(|text| links.real(&text)) {
                    if real.as_ref() != Ok(&place.location) {
                        refusals.extend(real.and_then(|real| check(&real)).err().map(Refusal::linked));
                    }
                }
            }
        }
    }
    refusals.into_iter().min_by_key(Refusal::rank).map_or(Ok(()), Err)
}

/// Some servers settle `..` before they open a path, and others leave it to the kernel.
fn spellings(place: &Place) -> impl Iterator<Item = String> {
    [place.location.to_string()].into_iter().chain(place.unsettled.clone())
}

/// The folders that settings are written in terms of. Each may itself be reached through a symlink.
fn anchors<'a>(scope: &'a Scope<'_>) -> impl Iterator<Item = &'a Location> {
    scope.roots.iter().flatten().chain(&scope.settings.origins.base).chain(&scope.home).chain(&scope.working)
}

/// Real paths, by the path that leads to each. A path that is its own real path is left out.
#[derive(Default)]
struct Links(BTreeMap<String, String>);

impl Links {
    /// Returns `None` if there are too many paths to follow.
    fn look_up(scope: &Scope<'_>, places: &[Places], files: &impl Files) -> Option<Self> {
        let Some(working) = &scope.working else { return Some(Self::default()) };
        let can_follow = |location: &Location| match location.volume {
            Volume::Unknown => false,
            // Asking about a share would contact its host.
            Volume::Share(_) => scope.below_root(location).is_some(),
            _ => location.volume.is_windows() == working.volume.is_windows() && !location.is_per_process(),
        };
        let places = places.iter().flatten().flatten().filter(|place| can_follow(&place.location));
        let mut paths: BTreeSet<String> = places.flat_map(spellings).collect();
        if paths.is_empty() {
            return Some(Self::default());
        }
        paths.extend(anchors(scope).filter(|folder| can_follow(folder)).map(Location::to_string));

        if paths.len() > MAX_LOOKUPS {
            return None;
        }
        let real = files.real_paths(&paths.iter().map(String::as_str).collect::<Vec<_>>());
        let moved = |(path, real): (String, Option<String>)| {
            real.filter(|real| *real != path).map(|real| (path, real))
        };
        Some(Self(paths.into_iter().zip(real).filter_map(moved).collect()))
    }

    fn real(&self, path: &str) -> Option<Result<Location, Refusal>> {
        self.0.get(path).map(|real| Location::absolute(real))
    }
}
