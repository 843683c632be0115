//! Where a server works.

use serde::Deserialize;

/// The folders of the server that a call is for, as absolute paths.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct Folders {
    /// The client's MCP roots and the folders on the server's command line, each followed by its real path where
    /// that differs. With neither, it has the working folder, unless that is `/` or the home folder.
    pub roots: Vec<String>,
    /// The folder that the server runs in. A remote server has none.
    pub working: Option<String>,
    /// The folder that `~` stands for. A remote server has none.
    pub home: Option<String>,
}
