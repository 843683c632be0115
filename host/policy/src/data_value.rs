//! One data file on its own, for trying a plugin without a policy.

use callgate_mcp::Json;

use crate::data::{self, DataFile, Format};
use crate::problem::{Finding, Problems, Source, Span};
use crate::words::one_of;

/// Returns what a plugin gets for this file when its entry names it in `data`.
pub fn data_value(file_name: &str, bytes: &[u8]) -> Result<Json, Problems> {
    let refuse = |text: String, finding: Finding| Problems::errors(&Source::new(file_name, text), [finding]);
    let format = Format::of(file_name).ok_or_else(|| {
        let fix = format!("save it as {}", one_of(Format::EXTENSIONS.map(|(extension, _)| extension)));
        refuse(String::new(), Finding::new(Span::START, "this is not a type of data file", fix))
    })?;
    let text = data::decode(format, bytes).map_err(|finding| refuse(String::new(), finding))?;
    let value = DataFile::parse(format, &text).and_then(|file| file.value());
    value.map_err(|finding| refuse(text, finding))
}
