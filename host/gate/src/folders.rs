//! Where a server works, for the plugins that judge paths.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use callgate_mcp::{Json, ObjectWriter, shorten};
use serde::{Deserialize, Serialize};

const MAX_DESCRIPTION_BYTES: usize = 400;

/// A server's folders, as absolute paths. The field names are the plugin ABI's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Folders {
    /// The folders that it is given to work in.
    pub roots: Vec<String>,
    /// The folder that it runs in, if it shares Callgate's files.
    pub working: Option<String>,
    /// The folder that `~` stands for, if it shares Callgate's files.
    pub home: Option<String>,
}

/// A client's MCP roots as they are now, if they are known. A call that waited is judged by the newest.
#[derive(Clone, Default)]
pub struct ClientRoots(Arc<ArcSwapOption<Vec<String>>>);

impl Folders {
    /// How many roots are taken from a command line, and from a client.
    pub const MAX_ROOTS: usize = 64;

    /// The folders of a child that runs in `working` and is given no others.
    pub fn of_child(working: &Path) -> Self {
        let real = |path: &Path| Self::spellings([path.join(".")]).pop();
        let home = callgate_os::places::home().and_then(|home| home.into_os_string().into_string().ok());
        Self { roots: Vec::new(), working: real(working), home }
    }

    /// Each folder as an absolute path, followed by its real path where that differs. An agent may use either.
    pub fn spellings(folders: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
        let mut found = Vec::new();
        for folder in folders.into_iter().take(Self::MAX_ROOTS) {
            for path in [std::path::absolute(&folder), folder.canonicalize()].into_iter().flatten() {
                let is_settled = path.components().all(|part| part != Component::ParentDir);
                let text = path.components().collect::<PathBuf>().into_os_string().into_string();
                found.extend(text.ok().filter(|text| is_settled && !found.contains(text)));
            }
        }
        found
    }

    /// Puts a client's roots first. A server that then has none works in its working folder, unless that is only
    /// where desktop clients happen to start it.
    pub(crate) fn with_client_roots(&self, client: Option<&ClientRoots>) -> Self {
        let mut roots = client.and_then(|client| client.0.load().as_deref().cloned()).unwrap_or_default();
        let own: Vec<_> = self.roots.iter().filter(|root| !roots.contains(root)).cloned().collect();
        roots.extend(own);
        if roots.is_empty() {
            let holds_home =
                |working: &str| self.home.as_ref().is_some_and(|home| Path::new(home).starts_with(working));
            let is_project = |working: &String| Path::new(working).parent().is_some() && !holds_home(working);
            roots.extend(self.working.clone().filter(is_project));
        }
        Self { roots, working: self.working.clone(), home: self.home.clone() }
    }

    /// The client's roots, where they may have this server work anywhere but in its working folder. If nobody has
    /// asked the client for them, the server does not know them either.
    pub(crate) fn chosen_by(&self, client: Option<&ClientRoots>) -> Option<Arc<Vec<String>>> {
        client?.0.load_full().filter(|roots| roots.iter().any(|root| Some(root) != self.working.as_ref()))
    }

    /// Tells a person which project a call is for: `in WORKING`, `for ROOTS`, both or nothing.
    pub(crate) fn describe(&self, client_roots: Option<&[String]>) -> String {
        let roots = client_roots.unwrap_or(&self.roots);
        let working = self.working.as_ref().map(|working| format!("in {working}"));
        let are_others = roots.iter().any(|root| Some(root) != self.working.as_ref());
        let others = are_others.then(|| format!("for {}", roots.join(", ")));
        let parts: Vec<_> = working.into_iter().chain(others).collect();
        shorten(&parts.join(" "), MAX_DESCRIPTION_BYTES).into()
    }

    pub(crate) fn to_json(&self) -> Json {
        ObjectWriter::with_capacity(256)
            .json("roots", &Json::array(self.roots.iter().map(|root| Json::string(root))))
            .string("working", self.working.as_deref())
            .string("home", self.home.as_deref())
            .finish()
    }
}

impl ClientRoots {
    /// Whether the client has been asked since its roots last changed.
    pub fn are_known(&self) -> bool {
        self.0.load().is_some()
    }

    /// Replaces the roots. `None` says that they have changed, and to what is not known.
    pub fn set(&self, roots: Option<Vec<String>>) {
        self.0.store(roots.map(Arc::new));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roots(own: &[&str], working: &str, client: &[&str]) -> Vec<String> {
        let texts = |list: &[&str]| list.iter().map(|text| (*text).to_owned()).collect();
        let server =
            Folders { roots: texts(own), working: Some(working.into()), home: Some("/home/a".into()) };
        let client_roots = ClientRoots::default();
        client_roots.set(Some(texts(client)));
        server.with_client_roots(Some(&client_roots)).roots
    }

    #[test]
    fn a_clients_roots_count_unless_they_are_only_the_working_folder() {
        let (server, client) =
            (Folders { working: Some("/w".into()), ..Folders::default() }, ClientRoots::default());
        for (roots, counts, words) in
            [(&[][..], false, "in /w"), (&["/w"], false, "in /w"), (&["/w", "/a"], true, "in /w for /w, /a")]
        {
            client.set(Some(roots.iter().map(|root| (*root).to_owned()).collect()));
            let chosen = server.chosen_by(Some(&client));
            assert_eq!(chosen.is_some(), counts, "{roots:?}");
            assert_eq!(server.describe(chosen.as_deref().map(Vec::as_slice)), words);
        }
    }

    #[test]
    fn the_working_folder_is_a_root_only_for_lack_of_others_and_never_if_it_holds_the_home() {
        assert_eq!(roots(&["/a", "/b"], "/w", &["/b", "/c"]), ["/b", "/c", "/a"]);
        assert_eq!(roots(&[], "/home/a/app", &[]), ["/home/a/app"]);
        for working in ["/", "/home", "/home/a"] {
            assert!(roots(&[], working, &[]).is_empty(), "{working}");
        }
    }
}
