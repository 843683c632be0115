//! How things look in a terminal. `anstream` strips the styles wherever they are not wanted.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use callgate_mcp::{ItemKind, printable};
use callgate_policy::Problems;
use serde::Serialize;

pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const WARY: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

/// Prints a line on standard output. Unlike `println!`, it does not panic when the reader has gone.
macro_rules! say {
    ($($text:tt)*) => {
        std::io::Write::write_all(&mut anstream::stdout(), (format!($($text)*) + "\n").as_bytes())
    };
}
pub(crate) use say;

/// Prints JSON with everything past ASCII escaped, so that a server's hidden characters cannot drive a terminal.
pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    let mut text = String::new();
    for unit in serde_json::to_string_pretty(value)?.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => text.push(byte.into()),
            _ => text.push_str(&format!("\\u{unit:04x}")),
        }
    }
    Ok(say!("{text}")?)
}

/// Styles a text, and makes it safe to print.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(&text.to_string()))
}

/// Styles an item's name. The kind comes before it, unless the item is a tool.
pub(crate) fn item(style: Style, kind: ItemKind, name: &str) -> String {
    match kind {
        ItemKind::Tool => paint(style, name),
        _ => format!("{} {}", paint(DIM, kind.as_str()), paint(style, name)),
    }
}

pub(crate) fn problems(problems: &Problems) {
    let colour = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
    _ = write!(io::stderr(), "{}", problems.render(colour));
}

pub(crate) fn warn(text: &str) {
    _ = writeln!(anstream::stderr(), "{} {}", paint(WARY, "warning:"), paint(BOLD, text));
}

pub(crate) fn error(error: &dyn Display) {
    _ = writeln!(anstream::stderr(), "{} {}", paint(BAD, "error:"), printable(&format!("{error:#}")));
}

/// Whether the reader of our output has left, as `head` does.
pub(crate) fn is_closed(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

pub(crate) fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
