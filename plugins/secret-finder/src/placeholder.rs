//! Text that stands where a secret would, and is none.

use crate::bytes::{after_start, contains, has_digit, has_symbol, is_one_of, run};
use crate::words::{is_irregular, is_random, is_word, parts, pieces};

/// Words by which an example asks to be replaced.
const MARKERS: &[&str] = &[
    "your",
    "example",
    "placeholder",
    "changeme",
    "changeit",
    "changethis",
    "replace",
    "insert",
    "dummy",
    "fake",
    "sample",
    "redacted",
    "removed",
    "todo",
    "notreal",
    "notareal",
    "mock",
];
const MARKING_WORDS: &[&str] =
    &["here", "change", "enter", "paste", "put", "tbd", "fixme", "masked", "hidden"];
/// What the secrets in tests and in default settings are made of.
const STOCK_WORDS: &[&str] = &[
    "password",
    "passwd",
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "api",
    "testing",
    "test",
    "my",
    "new",
    "old",
    "wrong",
    "bad",
    "invalid",
    "valid",
    "incorrect",
    "correct",
    "username",
    "user",
    "admin",
    "root",
    "guest",
    "foo",
    "bar",
    "baz",
    "abcdef",
    "abcd",
    "abc",
    "some",
    "the",
    "another",
    "other",
    "demo",
    "development",
    "dev",
    "default",
    "localhost",
    "local",
    "db",
    "postgresql",
    "postgres",
    "mysql",
    "mongo",
    "redis",
    "minio",
    "client",
    "access",
    "refresh",
    "jwt",
    "app",
    "true",
    "false",
    "null",
    "none",
    "undefined",
    "empty",
    "unset",
    "required",
    "optional",
    "enabled",
    "disabled",
    "string",
    "value",
];
const TEMPLATES: &[&str] = &["${", "{{", "#{", "<%", "&lt;", "[REDACTED", "...", "…", "***", "•"];
/// How many `x` or `0` in a row are filler.
const MIN_FILLER: usize = 4;
/// How many letters outside words an example may have, such as the `v` of a version.
const MAX_STRAY_LETTERS: usize = 6;

/// Whether the text is an example: filler such as `xxxx`, or words such as `your-key-here`, with nothing random.
pub(crate) fn is_example(text: &[u8]) -> bool {
    // AWS ends every key in its manuals in this way.
    if text.len() <= 20 && text.ends_with(b"EXAMPLE") || text.len() == 40 && text.ends_with(b"EXAMPLEKEY") {
        return true;
    }
    let (rest, has_filler) = without_filler(text);
    let is_marker = |piece: &[u8]| {
        is_one_of(piece, MARKING_WORDS)
            || MARKERS
                .iter()
                .any(|marker| (0..piece.len()).any(|at| after_start(&piece[at..], marker).is_some()))
    };
    let stray =
        || pieces(&rest).filter(|piece| !piece[0].is_ascii_digit() && !is_word(piece)).map(<[u8]>::len);
    let is_plain = || stray().sum::<usize>() <= MAX_STRAY_LETTERS && !(has_symbol(&rest) && has_digit(&rest));
    is_plain() && (has_filler || pieces(&rest).any(is_marker)) && !is_random(&rest)
}

/// The text with a space for each run of filler and each counting such as `12345`, and whether it had filler.
fn without_filler(mut text: &[u8]) -> (Vec<u8>, bool) {
    let (mut rest, mut has_filler) = (Vec::new(), false);
    while let Some(&first) = text.first() {
        let same = run(text, |byte| byte == first);
        let counted = text.iter().zip(b"1234567890".iter().cycle()).take_while(|(a, b)| a == b).count();
        let is_filler = same >= MIN_FILLER && matches!(first, b'x' | b'X' | b'0');
        has_filler |= is_filler && (first != b'0' || same >= 2 * MIN_FILLER);
        rest.extend_from_slice(if is_filler || counted >= MIN_FILLER { b" " } else { &text[..same] });
        text = &text[if counted >= MIN_FILLER { counted } else { same }..];
    }
    (rest, has_filler)
}

/// Whether the value is filled in later, as `${NAME}`, `<password>` and `%s` are, or has been left out.
pub(crate) fn is_template(value: &[u8]) -> bool {
    let is_name = |name: &[u8]| {
        name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/ |[]()$".contains(byte))
            && !parts(name).any(|part| has_digit(part) && pieces(part).count() > 2 && is_irregular(part))
            && !is_random(name)
    };
    let encloses_name = |open: u8, close: u8| {
        let mut after_opening = value.split(move |&byte| byte == open).skip(1);
        after_opening
            .any(|rest| rest.iter().position(|&byte| byte == close).is_some_and(|end| is_name(&rest[..end])))
    };
    match value {
        [b'$', name @ ..]
        | [b'%', name @ .., b'%']
        | [b'@', name @ .., b'@']
        | [b'_', b'_', name @ .., b'_', b'_']
        | [b'<', name @ .., b'>']
        | [b'[', name @ .., b']']
            if is_name(name) =>
        {
            true
        }
        [b'$' | b'%', b'(', ..]
        | [b'%', b's' | b'v']
        | [b'%', b's' | b'v', b':' | b'\\' | b'/' | b'@', ..] => true,
        [.., b')'] if contains(value, "$(") => true,
        _ => TEMPLATES.iter().any(|mark| contains(value, mark)) || encloses_name(b'{', b'}'),
    }
}

/// Whether the value is made of stock words and counting, as `password`, `test-secret` and `Admin123!` are.
pub(crate) fn is_stock(value: &[u8]) -> bool {
    pieces(value).all(|mut piece| {
        if piece[0].is_ascii_digit() {
            return piece.len() == 1 || b"1234567890".starts_with(piece) || matches!(piece, b"456" | b"789");
        }
        while let Some(rest) = STOCK_WORDS.iter().find_map(|word| after_start(piece, word)) {
            piece = rest;
        }
        piece.is_empty()
    })
}
