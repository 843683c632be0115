//! Recognizes what exports do to an entry, after which it would never match a call.

/// What is wrong with an entry, and the fix.
pub(super) type Fault = (&'static str, &'static str);

const FORMULA_ERRORS: [&str; 7] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"];
const AS_TEXT: &str = "format the column as text, and export it again";
pub(super) const SEVERAL_CELLS: Fault = (
    "has several cells, but a `.txt` file has no columns",
    "save it as `.csv` with a header, or as a `.json` list if each line is one entry",
);

/// Removes the marks that keep a spreadsheet from reading text as a number or a formula: `="007"` and `'007`.
pub(super) fn unmarked(cell: &str) -> &str {
    let needs_mark = |rest: &&str| {
        let is_digits = !rest.is_empty() && rest.bytes().all(|digit| digit.is_ascii_digit());
        is_digits || (rest.starts_with(['+', '-', '=', '@']) && !rest.ends_with('\''))
    };
    let in_formula = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    in_formula.or_else(|| cell.strip_prefix('\'').filter(needs_mark)).unwrap_or(cell)
}

/// The fault of a table's cell or a line, if it has one.
pub(super) fn cell_fault(cell: &str) -> Option<Fault> {
    if cell.contains('\n') {
        Some(("runs over several lines", "check its quotes, and give each entry a row"))
    } else if is_rounded_id(cell) {
        Some(("is a number that a spreadsheet has rounded", AS_TEXT))
    } else if ungrouped(cell, &[',', '\'', '\u{2019}', '\u{a0}', '\u{202f}']).is_some() {
        Some(("is a number with thousands separators", AS_TEXT))
    } else if FORMULA_ERRORS.contains(&cell) {
        Some(("is the error of a spreadsheet's formula", "correct the formula, and export it again"))
    } else {
        None
    }
}

/// The fault of a line that was written for another format than `.txt`.
pub(super) fn line_fault(line: &str) -> Option<Fault> {
    let fix = "remove that, or use a `.json` list if it is part of the entry";
    let is_quoted = |mark: char| line.strip_prefix(mark).is_some_and(|rest| rest.ends_with(mark));
    if line.contains('\t') {
        Some(SEVERAL_CELLS)
    } else if is_quoted('"') || is_quoted('\'') {
        Some(("has a pair of quotes around it", fix))
    } else if line.ends_with(',') || (line.ends_with(';') && !line.contains(' ')) {
        // A statement such as `SELECT 1;` ends in a semicolon by right.
        Some(("ends with a delimiter", fix))
    } else {
        None
    }
}

/// Whether one delimiter splits all of several lines alike. Names such as `cn=ann,dc=example` are single entries.
pub(super) fn are_rows<'a>(lines: &(impl Iterator<Item = &'a str> + Clone)) -> bool {
    [',', ';'].into_iter().any(|delimiter| {
        let width = |line: &str| if line.contains('=') { 1 } else { unspaced_width(line, delimiter) };
        let mut widths = lines.clone().map(width).peekable();
        let first = widths.next().unwrap_or(1);
        first > 1 && widths.peek().is_some() && widths.all(|width| width == first)
    })
}

/// How many cells a line has, if a delimiter before a space or at the end is taken for punctuation.
fn unspaced_width(line: &str, delimiter: char) -> usize {
    1 + line.split(delimiter).skip(1).filter(|cell| !cell.is_empty() && !cell.starts_with(' ')).count()
}

/// What else an entry may stand for. It is not refused, because `10.100.100.100` and `'t Hart` are right as they are.
pub(super) fn other_reading(cell: &str) -> Option<String> {
    let shorter = cell.strip_prefix('\'').or_else(|| Some(cell.split_once(" # ")?.0.trim_end()));
    shorter.map(str::to_owned).or_else(|| ungrouped(cell, &['.', ' ']))
}

/// The digits of a whole number that is written in groups of three, as `1,001` is.
fn ungrouped(cell: &str, separators: &[char]) -> Option<String> {
    let is_digits = |group: &str| group.bytes().all(|digit| digit.is_ascii_digit());
    let (first, rest) = cell.split_once(separators)?;
    let is_grouped = (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && rest.split(separators).all(|group| group.len() == 3 && is_digits(group));
    is_grouped.then(|| cell.replace(separators, ""))
}

/// Spreadsheets save a number of twelve or more digits as `1.23457E+11`, with a comma in some countries.
fn is_rounded_id(cell: &str) -> bool {
    cell.split_once("E+").or_else(|| cell.split_once("e+")).is_some_and(|(mantissa, exponent)| {
        mantissa.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite)
            && exponent.parse::<u8>().is_ok_and(|power| power >= 11)
    })
}
