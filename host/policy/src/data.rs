//! Data files, as a value for a plugin or as a list for a condition.
//!
//! People edit these files in spreadsheets, and other teams' jobs replace them. A misread file could drop entries
//! from a deny list unnoticed, so whatever has two plausible readings is refused.

mod dialect;
mod entry;
mod list;
mod table;
mod wrong_file;

use callgate_mcp::{Json, JsonError, Kind, Strictness, decode_text};

use self::list::ValueSet;
pub(crate) use self::list::{Entries, FileList};
use self::table::Table;
use crate::problem::{Finding, Span};
use crate::words::quote;
use crate::yaml;

/// The size of the largest data file that loads.
pub const MAX_DATA_BYTES: usize = 64 << 20;
/// YAML is parsed into a tree, which takes many times the size of its text.
const MAX_YAML_BYTES: usize = 16 << 20;
const MAX_ROWS: usize = 2_000_000;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Yaml,
    Csv,
    Tsv,
    Lines,
    /// A Cedar schema, which is handed on as one string.
    Schema,
}

impl Format {
    pub(crate) const EXTENSIONS: [(&'static str, Self); 7] = [
        (".csv", Self::Csv),
        (".tsv", Self::Tsv),
        (".txt", Self::Lines),
        (".json", Self::Json),
        (".yaml", Self::Yaml),
        (".yml", Self::Yaml),
        (".cedarschema", Self::Schema),
    ];

    pub(crate) fn of(path: &str) -> Option<Self> {
        let path = path.to_ascii_lowercase();
        Self::EXTENSIONS
            .into_iter()
            .find(|(extension, _)| path.ends_with(extension))
            .map(|(_, format)| format)
    }
}

/// Returns a file's text, with `\n` at the end of each line.
pub(crate) fn decode(format: Format, bytes: &[u8]) -> Result<String, Finding> {
    let (max, fix) = match format {
        Format::Yaml => (MAX_YAML_BYTES, "save it as JSON or CSV, which may be larger"),
        _ => (MAX_DATA_BYTES, "remove the columns that are not used, or ask a service instead"),
    };
    if bytes.len() > max {
        return Err(Finding::new(Span::START, format!("the file is larger than {} MiB", max >> 20), fix));
    }
    wrong_file::refuse_binary(bytes)?;
    let as_utf8 = "save it as UTF-8, which a spreadsheet calls CSV UTF-8";
    let mut text = decode_text(bytes).map_err(|error| {
        Finding::new(Span::line(error.line), format!("the file is not text: {error}"), as_utf8)
    })?;
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if let Some(offset) = text.find('\0') {
        let message =
            "the file contains a NUL character, so it is damaged, or UTF-16 with no byte order mark";
        return Err(Finding::new(Span::at_byte(&text, offset), message, as_utf8));
    }
    // Some Windows tools end a file with Ctrl-Z.
    text.truncate(text.trim_end_matches('\u{1a}').len());
    if unpadded(&text).is_empty() {
        return Err(no_entries(Span::START, "the file is empty"));
    }
    Ok(text)
}

/// A file of any format. Tables and lines are read row by row when they are used, which saves a copy of each cell.
pub(crate) enum DataFile<'a> {
    Value(Json),
    Table(&'a str, Format),
    Lines(&'a str),
}

impl<'a> DataFile<'a> {
    pub(crate) fn parse(format: Format, text: &'a str) -> Result<Self, Finding> {
        if matches!(format, Format::Csv | Format::Tsv | Format::Lines) {
            wrong_file::refuse_reply(text)?;
        }
        Ok(match format {
            Format::Json => Self::Value(parse_json(text)?),
            Format::Yaml => Self::Value(parse_yaml(text)?),
            Format::Schema => Self::Value(Json::string(text)),
            Format::Csv | Format::Tsv => Self::Table(text, format),
            Format::Lines => Self::Lines(text),
        })
    }

    /// What a plugin gets.
    pub(crate) fn value(&self) -> Result<Json, Finding> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Table(text, format) => Table::open(text, *format, None)?.objects(),
            Self::Lines(text) => Ok(Json::array(lines(text)?.map(|(_, line)| Json::string(line)))),
        }
    }

    /// What a condition gets.
    pub(crate) fn list(&self, column: Option<&str>, entries: Entries) -> Result<ValueSet, Finding> {
        let mut set = ValueSet::new(entries);
        match self {
            Self::Value(value) => add_items(&mut set, value, column)?,
            Self::Table(text, format) => Table::open(text, *format, column)?.add_column(&mut set)?,
            Self::Lines(text) => set.add_lines(lines(text)?)?,
        }
        Ok(set)
    }
}

fn parse_json(text: &str) -> Result<Json, Finding> {
    Json::parse_with(text.into(), Strictness::Strict, MAX_DEPTH).map_err(|(error, _)| match error {
        JsonError::Syntax { expected, at } => {
            let fix = if at >= text.trim_end().len() {
                "the file ends too early, so write it again in full"
            } else {
                "check the commas, quotes and brackets here and just before"
            };
            Finding::new(Span::at_byte(text, at), format!("not valid JSON: expected {expected}"), fix)
        }
        JsonError::LoneSurrogate(at) | JsonError::Utf8(at) => {
            Finding::new(Span::at_byte(text, at), "not valid JSON: half of a character", "remove it")
        }
        // These errors have no place, but JSON is also YAML, whose parser gives one.
        JsonError::DuplicateKey(_) | JsonError::TooDeep(_) => {
            let placed = (text.len() <= MAX_YAML_BYTES).then(|| parse_yaml(text).err()).flatten();
            placed.unwrap_or_else(|| {
                Finding::new(Span::START, crate::words::clip(&error.to_string()), "correct it")
            })
        }
    })
}

fn parse_yaml(text: &str) -> Result<Json, Finding> {
    let mut errors = Vec::new();
    let root = yaml::parse(text, &mut errors).map_err(|error| {
        if error == yaml::empty_document() { no_entries(Span::START, "the file has no value") } else { error }
    })?;
    errors.into_iter().next().map_or_else(|| root.to_json(), Err)
}

/// The lines that are not blank, each with its number.
fn lines(text: &str) -> Result<impl Iterator<Item = (usize, &str)> + Clone, Finding> {
    let text = without_row_count(text).unwrap_or(text);
    if unpadded(text).is_empty() {
        return Err(no_entries(Span::START, "the file has no rows"));
    }
    let lines = (1..).zip(text.lines().map(unpadded)).filter(|(_, line)| !line.is_empty());
    match lines.clone().nth(MAX_ROWS) {
        Some((line, _)) => Err(too_many_rows(line)),
        None => Ok(lines),
    }
}

/// Returns the text above a last line such as `(2 rows)`, which psql and sqlcmd print below a result.
fn without_row_count(text: &str) -> Option<&str> {
    let (above, last) = text.trim_end().strip_suffix(')')?.rsplit_once('(')?;
    let (count, words) = last.split_once(' ')?;
    let is_count =
        count.parse::<u64>().is_ok() && matches!(words.trim_end_matches(" affected"), "row" | "rows");
    (is_count && (above.is_empty() || above.ends_with('\n'))).then_some(above)
}

/// Adds the items of a JSON or YAML list, or the member `column` of each.
fn add_items(set: &mut ValueSet, list: &Json, column: Option<&str>) -> Result<(), Finding> {
    if list.kind() != Kind::Array {
        return Err(Finding::new(Span::START, "`value_from` needs a list", "make the whole file one list"));
    }
    for (number, item) in (1..).zip(list.elements()) {
        let refuse =
            |fault: &str, fix: &str| Finding::new(Span::START, format!("item {number} {fault}"), fix);
        if number > MAX_ROWS {
            return Err(too_many_rows(1));
        }
        let item = match column {
            Some(key) => item
                .get(key)
                .ok_or_else(|| refuse(&format!("has no key {}", quote(key)), "check `column`"))?,
            None => item,
        };
        let added = match (item.as_str(), item.kind()) {
            (Some(text), _) => set.add(&text),
            (None, Kind::Number) => set.add(item.text()),
            (None, Kind::Object) => return Err(refuse("is an object", "name one of its keys with `column`")),
            (None, _) => return Err(refuse("is not a string or a number", "put it in quotes, or remove it")),
        };
        added.map_err(|(fault, fix)| refuse(fault, fix))?;
    }
    Ok(())
}

/// Removes white space, and the invisible characters that come with pasted text and joined files.
fn unpadded(text: &str) -> &str {
    text.trim_matches(|letter: char| {
        letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}'..='\u{200f}')
    })
}

/// A failed export looks like this, and must not empty a deny list.
fn no_entries(span: Span, message: &str) -> Finding {
    let fix = "write it again in full; if the list is meant to be empty, keep one placeholder entry, or use `[]` in JSON";
    Finding::new(span, message, fix)
}

fn too_many_rows(line: usize) -> Finding {
    Finding::new(
        Span::line(line),
        format!("the file has more than {MAX_ROWS} entries"),
        "ask a service instead",
    )
}
