//! A CSV or TSV file as a header and its rows.

use std::borrow::Cow;
use std::collections::HashSet;

use callgate_mcp::{Json, ObjectWriter};

use super::dialect::{self, Row, SAMPLE_ROWS};
use super::list::ValueSet;
use super::{Format, MAX_DATA_BYTES, MAX_ROWS, no_entries, too_many_rows, without_row_count};
use crate::problem::{Finding, Span};
use crate::words::{did_you_mean, one_of, quote};

const MAX_TITLE_ROWS: usize = 5;
/// As objects, a table repeats its header in every row.
const MAX_JSON_BYTES: usize = 2 * MAX_DATA_BYTES;
const MAX_COLUMNS_SHOWN: usize = 8;

pub(super) struct Table<'a> {
    text: Cow<'a, str>,
    delimiter: u8,
    first_line: usize,
    header: Row,
    /// The rows start below this line, which is the header's or that of the dashes under it.
    header_end: usize,
    /// The position of the column that the policy names.
    column: Option<usize>,
}

impl<'a> Table<'a> {
    /// Finds the header, which is the first row with `column` in it if one is named.
    pub(super) fn open(text: &'a str, format: Format, column: Option<&str>) -> Result<Self, Finding> {
        let above_count = without_row_count(text);
        let text = above_count.unwrap_or(text);
        let (delimiter, text, first_line) = match dialect::declared_delimiter(text) {
            Some((delimiter, rest)) => (delimiter, rest, 2),
            None => (dialect::guess_delimiter(text, format, column)?, text, 1),
        };
        let text = dialect::check_quotes(text, delimiter, first_line)?;
        let sample: Vec<Row> = dialect::rows(&text, delimiter, first_line).take(SAMPLE_ROWS).collect();
        let index = match column {
            Some(column) => header_with(&sample, column)?,
            None => unnamed_header(&sample)?,
        };
        let mut rest = sample.into_iter().skip(index);
        let header = rest.next().ok_or_else(|| no_entries(Span::START, "the file has no rows"))?;
        if header.hides_rows(&header, delimiter) {
            return Err(stray_quotes(&header));
        }
        // Dashes with nothing below them are the placeholder of an empty list.
        let underline =
            rest.next().filter(|row| row.is_underline() && (above_count.is_some() || rest.len() > 0));
        let header_end = underline.map_or(header.line, |row| row.line);
        let column = column.map(|column| only_position(&header, column)).transpose()?.flatten();
        Ok(Self { text, delimiter, first_line, header, header_end, column })
    }

    /// Returns a list with one object for each row.
    pub(super) fn objects(&self) -> Result<Json, Finding> {
        let mut seen = HashSet::new();
        if let Some(name) = self.header.filled().find(|name| !seen.insert(*name)) {
            return Err(named_twice(&self.header, name));
        }
        let names: Vec<&str> = self.header.cells().collect();
        let (mut size, mut error) = (0, None);
        let mut object = |row: Row| {
            let mut object = ObjectWriter::with_capacity(128);
            for (number, (name, cell)) in (1..).zip(names.iter().zip(row.cells())) {
                if !name.is_empty() {
                    object = object.string(name, cell);
                } else if !cell.is_empty() {
                    return Err(at(
                        &self.header,
                        format!("column {number} has values but no name"),
                        "give it one",
                    ));
                }
            }
            let object = object.finish();
            size += object.text().len();
            if size > MAX_JSON_BYTES {
                let message =
                    format!("the rows up to here take more than {} MiB as JSON", MAX_JSON_BYTES >> 20);
                return Err(at(&row, message, "remove the columns that are not used"));
            }
            Ok(object)
        };
        let objects =
            self.rows()?.map_while(|row| row.and_then(&mut object).map_err(|it| error = Some(it)).ok());
        let list = Json::array(objects);
        error.map_or(Ok(list), Err)
    }

    /// Adds the cells of the named column, or of the only one. Empty cells are left out.
    pub(super) fn add_column(&self, set: &mut ValueSet) -> Result<(), Finding> {
        let index = match self.column {
            Some(index) => index,
            None if self.header.filled().count() == 1 => {
                set.presumed_header = self.header.filled().next().map(str::to_owned);
                self.header.used_width() - 1
            }
            None => {
                let fix = format!("add `column` beside `value_from`, with {}", columns(&self.header));
                return Err(at(&self.header, "the file has several columns", fix));
            }
        };
        for row in self.rows()? {
            let row = row?;
            if let Some(cell) = row.cells().nth(index).filter(|cell| !cell.is_empty()) {
                set.add_cell(row.line, cell)?;
            }
        }
        if set.is_empty() {
            return Err(no_entries(Span::line(self.header.line), "the column is empty in every row"));
        }
        Ok(())
    }

    /// The rows below the header, each checked against it.
    fn rows(&self) -> Result<impl Iterator<Item = Result<Row, Finding>>, Finding> {
        let all = dialect::rows(&self.text, self.delimiter, self.first_line);
        let mut rows = all.skip_while(|row| row.line <= self.header_end).peekable();
        let Some(first) = rows.peek() else {
            return Err(no_entries(Span::line(self.header.line), "the file has a header but no rows"));
        };
        // Some programs end every row with a delimiter. If only one row has more cells, its values have shifted.
        let (named, widest) = (self.header.used_width(), self.header.width().max(first.width()));
        Ok(rows.enumerate().map(move |(index, row)| {
            let width = row.width();
            let ragged = |fix: &str| {
                let message = format!(
                    "this row has {width} cells, but the header on line {} has {named}",
                    self.header.line
                );
                Err(at(&row, if width == 1 { message.replacen("cells", "cell", 1) } else { message }, fix))
            };
            if row.hides_rows(&self.header, self.delimiter) {
                Err(stray_quotes(&row))
            } else if width < named {
                ragged("complete the row, or write the file again if it was cut short")
            } else if width > widest || (width > named && row.used_width() > named) {
                ragged("put quotes around a cell that contains the delimiter, or name the extra column")
            } else if row.filled().eq(self.header.filled()) {
                Err(at(&row, "this row repeats the header", "remove it"))
            } else if index >= MAX_ROWS {
                Err(too_many_rows(row.line))
            } else {
                Ok(row)
            }
        }))
    }
}

/// Finds the first row that names `column`. A title may use the same word, so a wider row below it is preferred.
fn header_with(sample: &[Row], column: &str) -> Result<usize, Finding> {
    let usual = below_titles(sample);
    let has_column = |index: &usize| sample.get(*index).is_some_and(|row| row.position(column).is_some());
    let found = std::iter::once(usual).chain(0..=MAX_TITLE_ROWS).find(has_column);
    match (found, sample.get(usual)) {
        (None, Some(header)) => {
            let fix = did_you_mean(column, header.filled())
                .unwrap_or_else(|| format!("restore the header, or set `column` to {}", columns(header)));
            Err(at(header, format!("the header has no column {}", quote(column)), fix))
        }
        _ => Ok(found.unwrap_or(usual)),
    }
}

/// The position of `column`, which must fit only one name. The other columns are not read, so they may share names.
fn only_position(header: &Row, column: &str) -> Result<Option<usize>, Finding> {
    let exact = header.cells().filter(|name| *name == column).count();
    let in_any_case = header.cells().filter(|name| name.to_lowercase() == column.to_lowercase()).count();
    if exact != 1 && in_any_case > 1 { Err(named_twice(header, column)) } else { Ok(header.position(column)) }
}

/// Finds the header by the table's shape alone, and refuses a table in which another row could be the header.
fn unnamed_header(sample: &[Row]) -> Result<usize, Finding> {
    let index = below_titles(sample);
    let Some([header, next, rest @ ..]) = sample.get(index..) else { return Ok(index) };
    if are_alike(first_cell(header), first_cell(next)) {
        return Err(at(
            header,
            "this row looks like data, not like a header",
            "add a first row that names the columns",
        ));
    }
    if header.filled().count() == 1 && ["# ", "```"].iter().any(|mark| first_cell(header).starts_with(mark)) {
        return Err(at(header, "this row looks like a comment, not like a header", "remove it"));
    }
    let may_be_title =
        header.filled().count() == 1 && (first_cell(header).contains(' ') || next.line > header.line + 1);
    let looks_like_id =
        |row: &Row| first_cell(row).contains(|letter: char| letter.is_ascii_digit() || letter == '@');
    let may_be_header = !looks_like_id(next) && !next.is_underline();
    if may_be_title && may_be_header && !rest.is_empty() && rest.iter().all(looks_like_id) {
        let message = "this row could be an entry, or the header below a title";
        return Err(at(next, message, "remove the title, or name the header with `column`"));
    }
    Ok(index)
}

/// A title fills one cell, so the header of several columns is the first row that fills more.
fn below_titles(sample: &[Row]) -> usize {
    sample.iter().take(MAX_TITLE_ROWS + 1).position(|row| row.filled().count() > 1).unwrap_or(0)
}

/// Whether two cells are both addresses, or both ids such as `cus_1` and `cus_2`.
fn are_alike(one: &str, other: &str) -> bool {
    let [one_prefix, other_prefix] = [one, other]
        .map(|cell| cell.split_once(|letter: char| letter.is_ascii_digit()).map(|(prefix, _)| prefix));
    (one.contains('@') && other.contains('@')) || (one_prefix.is_some() && one_prefix == other_prefix)
}

fn first_cell(row: &Row) -> &str {
    row.filled().next().unwrap_or_default()
}

fn columns(header: &Row) -> String {
    let more = if header.filled().count() > MAX_COLUMNS_SHOWN { ", among others" } else { "" };
    one_of(header.filled().take(MAX_COLUMNS_SHOWN)) + more
}

fn named_twice(header: &Row, name: &str) -> Finding {
    at(header, format!("two columns are called {}", quote(name)), "rename one of them")
}

fn stray_quotes(row: &Row) -> Finding {
    let fix = "remove the stray quotes; if the lines are one cell, join them into one line";
    at(row, "a quote in this row runs over lines that look like rows", fix)
}

fn at(row: &Row, message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding::new(Span::line(row.line), message, fix)
}
