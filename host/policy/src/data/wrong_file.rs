//! Recognizes a file that is not what its extension says, such as the reply to a failed download.

use callgate_mcp::Json;

use super::unpadded;
use crate::problem::{Finding, Span};

const SIGNATURES: [(&[u8], &str); 3] = [
    (b"PK\x03\x04", "a workbook such as `.xlsx`, or another ZIP archive"),
    (b"\xd0\xcf\x11\xe0", "an `.xls` workbook, or a workbook with a password"),
    (b"\x1f\x8b", "compressed with gzip"),
];
/// The tags that open an error page. A list may start with other ones, such as `<script>`.
const PAGE_TAGS: [&str; 9] = ["!doctype", "?xml", "!--", "html", "head", "body", "title", "h1", "error"];
const HTTP_ERRORS: [&str; 11] = [
    "Bad Request",
    "Unauthorized",
    "Forbidden",
    "Access Denied",
    "Not Found",
    "page not found",
    "Too Many Requests",
    "Internal Server Error",
    "Bad Gateway",
    "Service Unavailable",
    "Gateway Timeout",
];

pub(super) fn refuse_binary(bytes: &[u8]) -> Result<(), Finding> {
    SIGNATURES.iter().find(|(signature, _)| bytes.starts_with(signature)).map_or(Ok(()), |(_, kind)| {
        let fix = "unpack it, or save the sheet as CSV UTF-8; a new name does not convert a file";
        Err(Finding::new(Span::START, format!("the file is {kind}"), fix))
    })
}

/// Any text reads as lines or as one column, so an error page would load as a deny list that blocks nobody.
pub(super) fn refuse_reply(text: &str) -> Result<(), Finding> {
    let body = unpadded(text);
    let kind = if is_page(body) {
        "an HTML or XML page"
    } else if body.starts_with(['{', '[']) && Json::parse(body).is_ok() {
        "JSON"
    } else if is_http_error(body) {
        "an HTTP error"
    } else {
        return Ok(());
    };
    let line = 1 + text.lines().take_while(|line| unpadded(line).is_empty()).count();
    let fix = "download it again; if it is what you meant, write it as a list in a `.json` file";
    Err(Finding::new(Span::line(line), format!("the file is {kind}, as after a failed download"), fix))
}

fn is_page(body: &str) -> bool {
    let tag = body.strip_prefix('<').and_then(|rest| rest.split(['>', ' ', '\n']).next());
    tag.is_some_and(|tag| PAGE_TAGS.iter().any(|known| tag.eq_ignore_ascii_case(known)))
}

/// Whether this is a whole reply such as `404: Not Found`, or starts with a status line.
fn is_http_error(body: &str) -> bool {
    let reason = body.trim_matches(|letter: char| letter.is_ascii_digit() || ":. ".contains(letter));
    HTTP_ERRORS.contains(&reason) || ["HTTP/1.1 ", "HTTP/2 "].iter().any(|start| body.starts_with(start))
}
