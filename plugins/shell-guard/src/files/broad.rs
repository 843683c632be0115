//! The path rules pass a glob that is aimed at no secret. That suits a search, but not every use of a file.

use crate::programs::Role;
use crate::spelling;
use crate::word::{Part, Word, lists};

/// Files of these kinds configure tools and agents in folders that a search would reach.
const SETTINGS_EXTENSIONS: &str =
    "json jsonc yaml yml toml md mdc sh ps1 lock wasm wat conf ini xml pth el lua cjs gradle";
const KEY_FOLDERS: &str = "cert certs certificates keys secrets credentials private ssl tls";

/// Whether a command would show or rewrite in full files that could well be secrets or settings.
pub(super) fn could_be_any_file(word: &Word, role: Role) -> bool {
    if !word.is_glob() {
        return false;
    }
    let is_found = matches!(word.parts().last(), Some(Part::Found(_)));
    spelling::spell(word).into_iter().flatten().any(|path| {
        let mut names = path.text.rsplit('/');
        let (name, folder) = (names.next().unwrap_or_default(), names.next().unwrap_or("."));
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let is_any_kind = !extension.chars().all(char::is_alphanumeric) || extension.is_empty();
        let could_be_settings = is_any_kind || lists(SETTINGS_EXTENSIONS, &extension.to_lowercase());
        let spelt = stem.chars().filter(|c| c.is_alphanumeric()).count();
        match role {
            Role::Read | Role::Copy if is_any_kind && spelt == 0 => {
                is_found || folder == "." || lists(KEY_FOLDERS, folder)
            }
            // So few letters say little, and `c*.json` matches `credentials.json`.
            Role::Read | Role::Copy => {
                (1..3).contains(&spelt) && stem.contains('*') && (is_any_kind || extension == "json")
            }
            Role::Write | Role::Move if is_found => could_be_settings,
            Role::Write => is_any_kind && spelt == 0,
            _ => false,
        }
    })
}
