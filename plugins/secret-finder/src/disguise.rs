//! Looks for secrets under the encodings that a receiver undoes with no effort.

const MAX_LAYERS: usize = 3;
/// A shorter run of digits is a word, not an encoding.
const MIN_ENCODED: usize = 16;
/// A shorter run of decoded text is chance.
const MIN_DECODED: usize = 8;
const INVISIBLE: [char; 6] = ['\u{ad}', '\u{200b}', '\u{200c}', '\u{200d}', '\u{2060}', '\u{feff}'];

/// The first thing that `look` finds in `text`, or in what it decodes to.
pub fn search<T>(text: &str, look: &dyn Fn(&str) -> Option<T>) -> Option<T> {
    search_layers(text, look, MAX_LAYERS)
}

fn search_layers<T>(text: &str, look: &dyn Fn(&str) -> Option<T>, layers: usize) -> Option<T> {
    if let Some(found) = look(text) {
        return Some(found);
    }
    let layers = layers.checked_sub(1)?;
    let under = |decoded: String| {
        if decoded.is_empty() || decoded == text { None } else { search_layers(&decoded, look, layers) }
    };
    under(unescaped(text))
        .or_else(|| under(decoded_runs(text, 6, base64_digit)))
        .or_else(|| under(decoded_runs(text, 4, hex_digit)))
}

/// Undoes `%41`, `\x41`, `\u0041`, `\/` and `\[`, and drops invisible characters.
fn unescaped(text: &str) -> String {
    let (mut plain, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    let hex = |high: u8, low: u8| Some((hex_digit(high)? << 4) | hex_digit(low)?);
    while let Some(&first) = rest.first() {
        let escape = match *rest {
            [b'%', high, low, ..] => hex(high, low).zip(Some(3)),
            [b'\\', b'x', high, low, ..] => hex(high, low).zip(Some(4)),
            [b'\\', b'u', b'0', b'0', high, low, ..] => hex(high, low).zip(Some(6)),
            [b'\\', b'n' | b'r', ..] => Some((b'\n', 2)),
            [b'\\', byte @ (b'/' | b'\\' | b'[' | b']'), ..] => Some((byte, 2)),
            _ => None,
        };
        let (byte, len) = escape.unwrap_or((first, 1));
        plain.push(byte);
        rest = &rest[len..];
    }
    let plain = String::from_utf8_lossy(&plain);
    if plain.is_ascii() { plain.into_owned() } else { plain.replace(INVISIBLE, "") }
}

/// The readable text in every run of digits of `bits` bits each. A run may be wrapped over lines.
fn decoded_runs(text: &str, bits: u32, digit: impl Fn(u8) -> Option<u8> + Copy) -> String {
    let mut readable = String::new();
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let runs = text.as_bytes().split(|&byte| digit(byte).is_none() && !matches!(byte, b'\n' | b'\r'));
    for run in runs.filter(|run| run.len() >= MIN_ENCODED) {
        // Other text may run into the encoding, as a URL's path does, so it could start at any digit.
        for skip in 0..if bits == 6 { 4 } else { 2 } {
            let decoded = decode(run.iter().copied().filter_map(digit).skip(skip), bits);
            for part in decoded.split(|byte| !is_text(byte)).filter(|part| part.len() >= MIN_DECODED) {
                readable.push_str(&String::from_utf8_lossy(part));
                readable.push('\0');
            }
        }
    }
    readable
}

pub(crate) fn from_base64(text: &[u8]) -> Vec<u8> {
    decode(text.iter().copied().filter_map(base64_digit), 6)
}

fn decode(digits: impl Iterator<Item = u8>, bits: u32) -> Vec<u8> {
    let (mut bytes, mut held, mut count) = (Vec::new(), 0_u32, 0);
    for digit in digits {
        held = (held << bits) | u32::from(digit);
        count += bits;
        if count >= 8 {
            count -= 8;
            bytes.push((held >> count) as u8);
        }
    }
    bytes
}

/// Takes both the standard alphabet and the one for URLs.
fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    }
}

fn hex_digit(byte: u8) -> Option<u8> {
    char::from(byte).to_digit(16).map(|digit| digit as u8)
}
