//! The words that tell what a tool does, and how text is split into words.

use crate::category::Category;

/// Lower-case words, with spaces between them.
#[derive(Debug)]
pub struct Vocabulary(pub &'static str);

const READ: Vocabulary = Vocabulary(
    "get list read search find fetch retrieve show view describe inspect query lookup look check count browse \
     display preview peek poll watch monitor tail ls cat grep glob stat diff compare analyze analyse explain \
     summarize summarise extract scrape discover explore detect identify locate estimate calculate compute \
     validate verify lint audit ping return obtain enumerate recall suggest recommend geocode screenshot \
     snapshot whoami examine measure forecast parse think echo blame",
);
const WRITE: Vocabulary = Vocabulary(
    "create add update set write edit modify insert upsert put patch post send save store upload download \
     import export append prepend replace overwrite rename move copy clone duplicate fork merge push commit \
     checkout rebase publish unpublish submit reply comment react assign unassign attach detach link unlink \
     tag label mark pin unpin star unstar archive unarchive restore close reopen resolve approve reject \
     accept decline invite share grant enable disable activate deactivate configure register subscribe \
     unsubscribe follow unfollow join leave lock unlock mute block ban schedule book change alter apply sync \
     fix format convert resize rotate click drag fill hover press type scroll tap toggle switch make mkdir mv \
     cp init initialize manage transition notify forward remember record ingest provision increment \
     acknowledge dismiss complete confirm connect disconnect login logout upgrade mutate transfer finalize",
);
const EXECUTE: Vocabulary = Vocabulary(
    "run execute exec eval evaluate invoke call launch spawn start stop restart reboot resume pause trigger \
     dispatch rerun retry deploy redeploy build rebuild compile install migrate navigate generate train test \
     scale crawl",
);
const DESTRUCTIVE: Vocabulary = Vocabulary(
    "delete remove destroy drop purge prune erase wipe truncate clear reset kill terminate revoke uninstall \
     discard flush evict forget trash rm rmdir del unregister deregister teardown shutdown cancel abort \
     rollback expunge cleanup clean drain",
);
const FINANCIAL: Vocabulary =
    Vocabulary("pay refund charge buy sell purchase withdraw deposit trade payout donate reimburse");

/// Verbs that are as often nouns, so they count only where a verb is expected.
pub(super) const ALSO_NOUNS: Vocabulary = Vocabulary(
    "list search view query lookup check count display preview poll watch monitor diff audit snapshot \
     screenshot forecast estimate stat set patch post store upload download import export copy duplicate fork \
     merge push commit checkout reply comment link tag label mark pin star archive invite share grant lock \
     block ban schedule book change sync fix format click type switch transition record transfer update edit \
     run call launch start stop trigger deploy build test scale train crawl trash refund charge purchase \
     deposit trade payout react join complete connect login upgrade follow forward close",
);
/// Verbs that a description may use of a tool that changes nothing.
pub(super) const VAGUE: Vocabulary =
    Vocabulary("generate convert format resolve download export test evaluate crawl navigate connect call");
/// Nouns that name a read when a name has no verb and the description does not object.
pub(super) const FACTS: Vocabulary =
    Vocabulary("info information details stats statistics metrics status history docs documentation help");
pub(super) const MONEY: Vocabulary = Vocabulary(
    "payment refund invoice charge payout subscription funds money billing withdrawal deposit trade purchase \
     crypto",
);
pub(super) const PROGRAMS: Vocabulary =
    Vocabulary("shell bash sh zsh powershell terminal command cmd script javascript python repl ssh sql");
pub(super) const QUERY_LANGUAGES: Vocabulary = Vocabulary("sql cypher graphql gremlin sparql cql");
pub(super) const SWEEPING: Vocabulary = Vocabulary(
    "all everything bulk many database table bucket cluster repository repo account project namespace volume \
     wipe purge destroy truncate",
);
pub(super) const CONJUNCTIONS: Vocabulary = Vocabulary("and or then");

impl Vocabulary {
    /// Whether it has exactly this word.
    pub fn has(&self, word: &str) -> bool {
        self.0.split(' ').any(|known| known == word)
    }

    /// The first of `words` that it has, singular or plural.
    pub fn find<'a>(&self, words: &'a [String]) -> Option<&'a str> {
        let known = |word: &&str| self.has(word) || word.strip_suffix('s').is_some_and(|one| self.has(one));
        words.iter().map(String::as_str).find(known)
    }
}

/// The first of `phrases`, each of two words with commas between them, that `words` have, singular or plural.
pub(super) fn has_phrase(words: &[String], phrases: &'static str) -> Option<&'static str> {
    phrases.split(", ").find(|phrase| {
        words.windows(2).map(|pair| pair.join(" ")).any(|pair| pair.trim_end_matches('s') == *phrase)
    })
}

/// What a verb in its plain form does.
pub(super) fn verb(word: &str) -> Option<Category> {
    [
        (READ, Category::Read),
        (WRITE, Category::Write),
        (EXECUTE, Category::Execute),
        (DESTRUCTIVE, Category::Destructive),
        (FINANCIAL, Category::Financial),
    ]
    .into_iter()
    .find_map(|(verbs, category)| verbs.has(word).then_some(category))
}

/// The plain form of a verb such as "deletes" or "queries", and what it does.
pub(super) fn inflected_verb(word: &str) -> Option<(String, Category)> {
    [("", ""), ("s", ""), ("es", ""), ("ies", "y")].into_iter().find_map(|(ending, plain)| {
        let stem = format!("{}{plain}", word.strip_suffix(ending)?);
        verb(&stem).map(|category| (stem, category))
    })
}

/// At most the first `max` bytes of `text`.
pub(super) fn head(text: &str, max: usize) -> &str {
    text.split_at(text.floor_char_boundary(max)).0
}

/// The lower-case words in the first `max` bytes of prose, or of a name in any case style.
pub fn words(text: &str, max: usize) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    let mut chars = head(text, max).chars().peekable();
    while let Some(c) = chars.next() {
        let ends_acronym = previous.is_uppercase() && chars.peek().is_some_and(|next| next.is_lowercase());
        if c.is_uppercase() && (!previous.is_uppercase() || ends_acronym) {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(String::from).collect()
}
