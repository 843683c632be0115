//! Finds a table's delimiter, checks its quotes, and splits it into rows.

use std::borrow::Cow;

use csv::{ReaderBuilder, StringRecord};

use super::entry::unmarked;
use super::{Format, unpadded};
use crate::problem::{Finding, Span};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows are looked at to find the delimiter and the header.
pub(super) const SAMPLE_ROWS: usize = 30;

/// A row that is not blank.
pub(super) struct Row {
    pub(super) line: usize,
    record: StringRecord,
}

impl Row {
    /// The cells, without their padding and the marks that are meant for a spreadsheet.
    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(unpadded).map(unmarked)
    }

    /// Whether this is a line of dashes, which database clients print below the header.
    pub(super) fn is_underline(&self) -> bool {
        self.cells().all(|cell| cell.starts_with('-') && cell.trim_matches(['-', '+']).is_empty())
            && self.cells().any(|cell| cell.starts_with("--"))
    }

    /// Whether a cell's lines would be rows of the table without its quotes, as between two stray ones.
    ///
    /// A delimiter before a space is punctuation, as in an address, unless the header has such spaces too.
    pub(super) fn hides_rows(&self, header: &Self, delimiter: u8) -> bool {
        let widest = self.width().max(header.width());
        if widest < 2 || !self.record.as_slice().contains('\n') {
            return false;
        }
        let is_spaced = header.record.iter().skip(1).any(|name| name.starts_with(' '));
        let width = |line: &str| {
            let later_cells = line.split(char::from(delimiter)).skip(1);
            1 + later_cells.filter(|cell| is_spaced || !cell.starts_with(' ')).count()
        };
        let full = header.used_width().max(2)..=widest;
        self.record.iter().enumerate().any(|(before, cell)| {
            let mut widths = cell.split('\n').map(width);
            let (Some(first), Some(last)) = (widths.next(), widths.next_back()) else { return false };
            let after = self.width() - before - 1;
            (full.contains(&(before + first)) && full.contains(&(last + after)))
                || widths.any(|inner| full.contains(&inner))
        })
    }

    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    /// How many cells there are.
    pub(super) fn width(&self) -> usize {
        self.record.len()
    }

    /// How many cells there are up to the last one that is not empty.
    pub(super) fn used_width(&self) -> usize {
        (1..).zip(self.cells()).filter(|(_, cell)| !cell.is_empty()).last().map_or(0, |(width, _)| width)
    }

    /// The position of the cell that names this column. Case counts only between two that match.
    pub(super) fn position(&self, column: &str) -> Option<usize> {
        let lower = column.to_lowercase();
        let exact = self.cells().position(|cell| cell == column);
        exact.or_else(|| self.cells().position(|cell| cell.to_lowercase() == lower))
    }
}

/// The rows that are not blank. Their lines count from `first_line`.
pub(super) fn rows(text: &str, delimiter: u8, first_line: usize) -> impl Iterator<Item = Row> {
    let reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    // Reading cannot fail: the input is valid text in memory, the delimiter is ASCII, and any width is accepted.
    let rows = reader.into_records().map_while(Result::ok).map(move |record| {
        let (line, byte) = record.position().map_or((1, 0), |start| (start.line(), start.byte()));
        // A record's position is before the empty lines that lead up to it.
        let skipped = text.bytes().skip(byte as usize).take_while(|byte| *byte == b'\n').count();
        Row { line: first_line + line as usize - 1 + skipped, record }
    });
    rows.filter(|row| row.filled().next().is_some())
}

/// Splits off a first line such as `sep=;`, which tells spreadsheets the delimiter.
pub(super) fn declared_delimiter(text: &str) -> Option<(u8, &str)> {
    let (first, rest) = text.split_once('\n')?;
    let (key, value) = first.trim_matches(['"', ' ']).split_once('=')?;
    let delimiter = value.bytes().next().filter(|byte| byte.is_ascii_punctuation() || *byte == b'\t')?;
    key.eq_ignore_ascii_case("sep").then_some((delimiter, rest))
}

/// Chooses the delimiter that gives the most rows one width. A named `column` must be among the cells that it gives.
pub(super) fn guess_delimiter(text: &str, format: Format, column: Option<&str>) -> Result<u8, Finding> {
    if format == Format::Tsv {
        // With no tab, the file has one column, unless it was saved as CSV. Another delimiter then splits every row.
        let splits_all =
            |delimiter: u8| rows(text, delimiter, 1).take(SAMPLE_ROWS).all(|row| row.width() > 1);
        if text.contains('\t') || !DELIMITERS.into_iter().any(splits_all) {
            return Ok(b'\t');
        }
    }
    let mut scores = DELIMITERS.map(|delimiter| {
        let sample: Vec<Row> = rows(text, delimiter, 1).take(SAMPLE_ROWS).collect();
        let has_column = column.is_some_and(|column| sample.iter().any(|row| row.position(column).is_some()));
        let split = || sample.iter().map(Row::width).filter(|width| *width > 1);
        let alike = split().map(|width| split().filter(|other| *other == width).count()).max().unwrap_or(0);
        // A stray semicolon in one entry does not make a table of a single column.
        let is_plausible =
            sample.first().is_some_and(|row| row.width() > 1) || alike * 2 >= sample.len().max(3);
        ((has_column, if is_plausible { alike } else { 0 }), delimiter)
    });
    scores.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    let [(best, delimiter), (second, other), ..] = scores;
    if best == second && best.1 > 0 {
        let message =
            format!("both {:?} and {:?} could separate the cells", char::from(delimiter), char::from(other));
        return Err(Finding::new(Span::START, message, "add a first line that names one, such as `sep=;`"));
    }
    Ok(delimiter)
}

/// Checks that each quoted cell is closed, and removes the padding before it.
///
/// The `csv` crate never fails on a quote. It would read the rest of the file into an unclosed cell, and keep the
/// quotes of a padded one as text.
pub(super) fn check_quotes(text: &str, delimiter: u8, first_line: usize) -> Result<Cow<'_, str>, Finding> {
    let is_boundary = |letter: char| letter == '\n' || letter == char::from(delimiter);
    let is_padding = |letter: char| !is_boundary(letter) && (letter.is_whitespace() || letter == '\u{feff}');
    if !text.contains('"') {
        return Ok(text.into());
    }
    let (mut checked, mut rest) = (String::with_capacity(text.len()), text);
    while !rest.is_empty() {
        let cell = rest.trim_start_matches(is_padding);
        if cell.starts_with('"') {
            let refuse = |message: &str| {
                let span = Span::at_byte(text, text.len() - cell.len());
                let fix = "close it at the end of its cell, and write a quote inside a cell as `\"\"`";
                Finding::new(Span { line: span.line + first_line - 1, ..span }, message, fix)
            };
            let (quoted, after) =
                cell.split_at(quoted_length(cell).ok_or_else(|| refuse("this quote is never closed"))?);
            let after = after.trim_start_matches(is_padding);
            if after.starts_with(|next| !is_boundary(next)) {
                return Err(refuse("this quote is not closed at the end of its cell"));
            }
            checked.push_str(quoted);
            rest = after;
        }
        let (plain, after) = rest.split_at(rest.find(is_boundary).map_or(rest.len(), |end| end + 1));
        checked.push_str(plain);
        rest = after;
    }
    Ok(checked.into())
}

/// The length of the quoted text at the start of `text`, in which `""` stands for one quote.
fn quoted_length(text: &str) -> Option<usize> {
    let mut rest = text;
    while let Some(inside) = rest.strip_prefix('"') {
        (_, rest) = inside.split_once('"')?;
    }
    Some(text.len() - rest.len())
}
