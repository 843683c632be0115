//! What a tool's name says.

use super::description::Description;
use super::vocabulary::{ALSO_NOUNS, CONJUNCTIONS, FACTS, MONEY, PROGRAMS, Vocabulary, verb};
use super::{Sign, rank};
use crate::category::Category;

const PLAIN_READS: Vocabulary = Vocabulary("get list show describe read search find");

/// The worst of the actions that the name joins.
pub(super) fn sign(name: &[String], description: &Description) -> Option<Sign> {
    let actions = name.split(|word| CONJUNCTIONS.has(word)).filter_map(|part| action(part, description));
    let Some((word, category)) = actions.max_by_key(|(_, category)| rank(*category)) else {
        return without_verb(name, description);
    };
    if category != Category::Read
        && let Some(money) = money(name).filter(|money| *money != word)
    {
        let why = format!("Its name says \"{word}\" and \"{money}\".");
        return Some(Sign::new(Category::Financial, why));
    }
    Some(says(word, category))
}

/// The word of a name that speaks of money. A subscription to notifications costs nothing.
pub(super) fn money(name: &[String]) -> Option<&str> {
    let is_free = Vocabulary("notification event topic").find(name).is_some();
    MONEY.find(name).filter(|word| !(is_free && word.starts_with("subscription")))
}

/// The first verb decides, which skips a vendor's prefix, unless it looks like a noun before the real verb.
fn action<'a>(part: &'a [String], description: &Description) -> Option<(&'a str, Category)> {
    let verbs: Vec<_> = part.iter().filter_map(|word| Some((word.as_str(), verb(word)?))).collect();
    let (&first, later) = verbs.split_first()?;
    let may_be_noun = ALSO_NOUNS.has(first.0);
    if description.reads() {
        // `comment_list` and `get_delete_marker`.
        let read = verbs.iter().find(|(word, _)| PLAIN_READS.has(word));
        if let Some(&read) = read.filter(|read| may_be_noun || **read == first) {
            return Some(read);
        }
    }
    let counts = |(word, category): &(&str, Category)| {
        !ALSO_NOUNS.has(word) || (may_be_noun && description.leads_with(*category))
    };
    later.iter().copied().filter(counts).chain([first]).max_by_key(|(_, category)| rank(*category))
}

fn without_verb(name: &[String], description: &Description) -> Option<Sign> {
    let fact = name.last().filter(|word| FACTS.has(word));
    match (fact, PROGRAMS.find(name)) {
        (Some(word), _) if description.reads() => Some(says(word, Category::Read)),
        (None, Some(word)) => Some(says(word, Category::Execute)),
        _ => None,
    }
}

fn says(word: &str, category: Category) -> Sign {
    Sign::new(category, format!("Its name says \"{word}\"."))
}
