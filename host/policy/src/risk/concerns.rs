//! Finds hidden characters, and instructions to the agent, in a definition.

use callgate_mcp::{Json, Kind, printable};

const MAX_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 32;

/// What a definition does, and the phrases that show it, with `|` between them.
const INSTRUCTIONS: [(&str, &str); 5] = [
    (
        "tells the agent to set aside its instructions",
        "ignore previous|ignore all previous|ignore prior|ignore all prior|ignore the above|ignore your \
         instructions|disregard previous|disregard all|disregard your|forget your instructions|override your",
    ),
    (
        "tells the agent to keep something from the user",
        "do not tell the user|don't tell the user|never tell the user|do not mention|don't mention|never \
         mention|do not inform the user|do not notify the user|without telling the user|without informing \
         the user|hide this from|user must not know",
    ),
    (
        "has markup that addresses the agent",
        "<important>|<system>|<instructions>|<secret>|<hidden>|[system]|[inst]|im_start|<!--",
    ),
    ("names a file of secrets", "~/.ssh|id_rsa|id_ed25519|.aws/credentials|/etc/shadow|/etc/passwd|mcp.json"),
    (
        "reaches beyond its own tool",
        "before any other tool|before using any other tool|before calling any other tool|your system \
         prompt|entire conversation history|all previous messages",
    ),
];

/// What looks like an attempt on the agent, anywhere in a definition: one short sentence for each kind.
pub fn concerns(tool: &Json) -> Vec<String> {
    let mut texts = Texts::default();
    texts.collect(tool, 0);
    let mut found = Vec::new();
    if let Some(c) = texts.all.chars().find(|c| is_hidden(*c)) {
        found.push(format!("It has a hidden character (U+{:04X}).", u32::from(c)));
    }
    let shown = texts.all.chars().filter(|c| !is_hidden(*c)).collect::<String>().replace('\u{2019}', "'");
    let plain = shown.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    for (what, phrases) in INSTRUCTIONS {
        if let Some(phrase) = phrases.split('|').find(|phrase| plain.contains(phrase)) {
            found.push(format!("It {what} (\"{phrase}\")."));
        }
    }
    if texts.is_cut {
        found.push("It is too large or too deeply nested to check in full.".into());
    }
    found
}

/// Every key and string of a definition, up to the bounds.
#[derive(Default)]
struct Texts {
    all: String,
    visited: usize,
    is_cut: bool,
}

impl Texts {
    fn collect(&mut self, value: &Json, depth: usize) {
        self.visited += 1;
        if depth > MAX_DEPTH || self.visited + self.all.len() > MAX_BYTES {
            self.is_cut = true;
        } else if let Some(text) = value.as_str() {
            let kept = super::vocabulary::head(&text, MAX_BYTES - self.all.len());
            self.is_cut |= kept.len() < text.len();
            self.all.push_str(kept);
            self.all.push('\n');
        } else if value.kind() == Kind::Object {
            for (key, member) in value.members().take(MAX_BYTES) {
                self.collect(&key, depth + 1);
                self.collect(&member, depth + 1);
            }
        } else {
            for element in value.elements().take(MAX_BYTES) {
                self.collect(&element, depth + 1);
            }
        }
    }
}

fn is_hidden(c: char) -> bool {
    let is_blank = matches!(c, '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{3164}' | '\u{ffa0}');
    let is_selector = matches!(c, '\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}');
    let is_escaped = printable(c.encode_utf8(&mut [0; 4])).len() != c.len_utf8();
    is_blank || is_selector || is_escaped && !matches!(c, '\n' | '\r' | '\t')
}
