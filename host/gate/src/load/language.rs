//! The policy languages whose files are plugins. A bundled guest runs each, and gets the file as its settings.

use std::path::Path;
use std::sync::OnceLock;

use callgate_mcp::Json;
use callgate_policy::{Location, Problem};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Rego,
    Cedar,
}

impl Language {
    pub(super) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "rego" => Some(Self::Rego),
            "cedar" => Some(Self::Cedar),
            _ => None,
        }
    }

    pub(super) fn guest(self) -> &'static [u8] {
        // As statics, the guests are in the binary once, however often this is inlined.
        static REGO: &[u8] = include_bytes!("../../../../plugins/dist/rego.wasm");
        static CEDAR: &[u8] = include_bytes!("../../../../plugins/dist/cedar.wasm");
        match self {
            Self::Rego => REGO,
            Self::Cedar => CEDAR,
        }
    }

    /// A guest is hashed when it is first needed, so that a policy without it never pages it in.
    pub(super) fn guest_hash(self) -> [u8; 32] {
        static REGO: OnceLock<[u8; 32]> = OnceLock::new();
        static CEDAR: OnceLock<[u8; 32]> = OnceLock::new();
        let hash = match self {
            Self::Rego => &REGO,
            Self::Cedar => &CEDAR,
        };
        *hash.get_or_init(|| Sha256::digest(self.guest()).into())
    }
}

/// Returns the bundled guest that runs this file, if it is a `.rego` or `.cedar` file.
pub fn interpreter_for(path: &Path) -> Option<&'static [u8]> {
    Language::of(path).map(Language::guest)
}

/// The decoded text of a `.rego` or `.cedar` file.
pub struct SourceText<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> SourceText<'a> {
    /// Makes every line end in a line feed, so that the guest and the error reports count the same lines.
    pub fn new(path: &'a Path, text: &str) -> Self {
        Self { path, text: text.replace("\r\n", "\n").replace('\r', "\n") }
    }

    pub(super) fn decode(path: &'a Path, bytes: &[u8]) -> Result<Self, Problem> {
        match callgate_mcp::decode_text(bytes) {
            Ok(text) => Ok(Self::new(path, &text)),
            Err(error) => {
                let file = Self { path, text: String::from_utf8_lossy(bytes).into_owned() };
                Err(file.at(error.line, 1).problem(&error.to_string(), "save the file as UTF-8"))
            }
        }
    }

    /// The guest's settings. `data` is the entry's own settings, with its data files.
    pub fn settings(&self, data: &Json) -> Json {
        let file = self.path.file_name().unwrap_or_default().to_string_lossy();
        Json::object([
            ("file", Json::string(&file)),
            ("source", Json::string(&self.text)),
            ("data", data.clone()),
        ])
    }

    /// Reports the guest's refusal in this file, if it has the form `LINE:COLUMN: why`.
    pub(super) fn mistake(&self, refusal: &str) -> Option<Problem> {
        let (line, rest) = refusal.split_once(':')?;
        let (column, why) = rest.split_once(": ")?;
        Some(self.at(line.parse().ok()?, column.parse().ok()?).problem(why, "correct this line"))
    }

    fn at(&self, line: usize, column: usize) -> Location {
        Location::in_file(&self.path.to_string_lossy(), self.text.clone(), line, column)
    }
}
