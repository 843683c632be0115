//! Combines the settings with a server's folders, to find the places that a path may name.

use std::borrow::Cow;

use callgate_sdk::Folders;

use crate::location::{Location, Volume, is_relative, is_slash};
use crate::names::is_source;
use crate::readings;
use crate::refusal::Refusal;
use crate::request::{Access, Request, Syntax};
use crate::rules::{Resolved, Roots, Rules};

/// The rules as they stand for one call.
pub(crate) struct Scope<'a> {
    pub(crate) settings: Cow<'a, Resolved>,
    /// `None` when paths may be anywhere.
    pub(crate) roots: Option<Vec<Location>>,
    pub(crate) home: Option<Location>,
    /// Known only for a server that shares Callgate's files.
    pub(crate) working: Option<Location>,
    /// The client's roots and the folders on the command line.
    given: Vec<Location>,
}

/// One place that a path may name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) location: Location,
    /// The absolute path with its `..` still in it. After a symlink, the kernel reads that differently.
    pub(crate) unsettled: Option<String>,
    /// Whether it must be in the roots. A place that the server is unlikely to mean need only pass the lists.
    pub(crate) is_confined: bool,
}

impl Place {
    fn unknown() -> Self {
        Self {
            location: Location { volume: Volume::Unknown, names: Vec::new() },
            unsettled: None,
            is_confined: false,
        }
    }
}

impl<'a> Scope<'a> {
    pub(crate) fn new(rules: &'a Rules, folders: Option<&Folders>) -> Result<Self, Refusal> {
        let absolute = |text: &String| Location::absolute(text).ok();
        let home = folders.and_then(|folders| absolute(folders.home.as_ref()?));
        let settings = match &rules.resolved {
            Some(resolved) => Cow::Borrowed(resolved),
            None => Cow::Owned(rules.written.resolve(home.clone()).map_err(|_| Refusal::SettingsNeedHome)?),
        };
        let given: Vec<_> = folders.iter().flat_map(|folders| &folders.roots).filter_map(absolute).collect();
        Ok(Self {
            roots: rules.written.roots.as_ref().map(|roots| match roots {
                Roots::Auto => given.clone(),
                Roots::Listed(_) => settings.roots.clone(),
            }),
            home: settings.origins.home.clone().or(home),
            working: folders.and_then(|folders| absolute(folders.working.as_ref()?)),
            given,
            settings,
        })
    }

    /// Each place that the request may name, or why one reading of it names none.
    pub(crate) fn places(&self, request: &Request<'_>) -> Vec<Result<Place, Refusal>> {
        if request.syntax == Syntax::Remote && self.settings.roots.is_empty() {
            let before_query = request.path.split_once('?').filter(|(_, query)| !query.contains(".."));
            let path = before_query.map_or(request.path, |(path, _)| path).trim_start_matches(is_slash);
            return self.resolve(path, Syntax::Guess, &[Ok(Place::unknown())]);
        }
        let mut bases = self.bases(request.syntax);
        if let Some(from) = request.from {
            bases = self.resolve(from, request.syntax, &bases);
        }
        if self.is_harmless_glob(request) {
            return self.resolve(&request.path.replace('*', "x"), request.syntax, &bases);
        }
        self.resolve(request.path, request.syntax, &bases)
    }

    /// Whether it reads something like `src/**/*.ts`, which can match only source code.
    fn is_harmless_glob(&self, request: &Request<'_>) -> bool {
        let name = request.path.rsplit(is_slash).next().unwrap_or_default();
        let only_reads = matches!(request.access, Access::List | Access::Read);
        let is_for_source = name.starts_with("*.") && is_source(name) && !request.path.contains("..");
        request.syntax == Syntax::Argument && only_reads && is_for_source && self.settings.deny.is_empty()
    }

    fn resolve(
        &self,
        text: &str,
        syntax: Syntax,
        bases: &[Result<Place, Refusal>],
    ) -> Vec<Result<Place, Refusal>> {
        let readings = match readings::of(text, syntax) {
            Ok(readings) => readings,
            Err(refusal) => return vec![Err(refusal)],
        };
        let mut places = Vec::new();
        for reading in &readings {
            let starts: Vec<_> = if is_relative(reading) {
                bases
                    .iter()
                    .map(|base| self.place(reading, syntax, Some(base.as_ref().map_err(Refusal::clone)?)))
                    .collect()
            } else {
                vec![self.place(reading, syntax, None)]
            };
            places.extend(starts);
        }
        places.dedup();
        places
    }

    fn place(&self, path: &str, syntax: Syntax, base: Option<&Place>) -> Result<Place, Refusal> {
        let location = Location::resolve_from(path, base.map(|base| &base.location), self.home.as_ref())?;
        let climbs = path.split(is_slash).any(|name| name == "..");
        let unsettled = match (base, path.strip_prefix('~').zip(self.home.as_ref())) {
            (Some(Place { unsettled: Some(base), .. }), _) => Some(format!("{base}/{path}")),
            _ if !climbs => None,
            (Some(base), _) => Some(format!("{}/{path}", base.location)),
            (None, Some((rest, home))) => Some(format!("{home}{rest}")),
            (None, None) => Some(path.to_owned()),
        };
        let is_confined = match base {
            // Any word is a relative path, so a guess at one says nothing about a folder outside the roots.
            Some(base) if syntax == Syntax::Guess && !climbs => self.below_root(&base.location).is_some(),
            Some(base) => base.is_confined,
            None => syntax != Syntax::Guess || climbs || self.is_on_disk(&location),
        };
        Ok(Place { location, unsettled, is_confined })
    }

    /// Tells the path of a file from that of a web page or a JSON pointer, by its top folder.
    fn is_on_disk(&self, location: &Location) -> bool {
        let mut known = self.roots.iter().flatten().chain(&self.home);
        location.has_usual_top() || known.any(|folder| folder.names.first() == location.names.first())
    }

    /// The folders that a relative path may start from.
    ///
    /// A shell starts from its working folder. The official filesystem server tries the folders that it is given,
    /// in order, and a client's roots replace those. Most other servers use their working folder.
    fn bases(&self, syntax: Syntax) -> Vec<Result<Place, Refusal>> {
        let (written, working) = (self.settings.origins.base.as_ref(), self.working.as_ref());
        let (likely, possible): (Vec<_>, Vec<_>) = if syntax.is_shell() {
            (written.or(working).or(self.given.first()).into_iter().collect(), Vec::new())
        } else {
            // A server that is given no folder has its working folder as a root, and `base` knows better than that.
            let is_given = written.is_none() || self.given.iter().any(|folder| Some(folder) != working);
            let first = self.given.first().filter(|_| is_given);
            let likely =
                written.into_iter().chain(first).chain(working.filter(|_| written.or(first).is_none()));
            (likely.collect(), self.given.iter().chain(working).collect())
        };
        let mut bases: Vec<Place> = Vec::new();
        for location in likely.iter().chain(&possible) {
            if bases.iter().all(|base| base.location != **location) {
                let is_confined = likely.contains(location) || self.below_root(location).is_some();
                bases.push(Place { location: (*location).clone(), unsettled: None, is_confined });
            }
        }
        if bases.is_empty() { vec![self.unknown_base()] } else { bases.into_iter().map(Ok).collect() }
    }

    /// Under `roots: auto`, a remote server's relative paths are judged by their names, and may not climb.
    fn unknown_base(&self) -> Result<Place, Refusal> {
        if !self.roots.as_ref().is_some_and(Vec::is_empty) {
            return Err(Refusal::NoBase);
        }
        Ok(Place::unknown())
    }

    /// The names under the nearest root that holds the location.
    pub(crate) fn below_root<'l>(&self, location: &'l Location) -> Option<&'l [String]> {
        self.roots.iter().flatten().filter_map(|root| location.below(root)).min_by_key(|names| names.len())
    }
}
