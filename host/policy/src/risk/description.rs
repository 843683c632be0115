//! What a tool's description says.

use super::vocabulary::{
    ALSO_NOUNS, CONJUNCTIONS, MONEY, PROGRAMS, QUERY_LANGUAGES, VAGUE, Vocabulary, head, inflected_verb,
    words,
};
use super::{Sign, rank};
use crate::category::Category;

const MAX_BYTES: usize = 4096;
const MAX_OPENING_BYTES: usize = 300;

/// Words that may come before the leading verb.
const FILLERS: Vocabulary = Vocabulary(
    "this the a an tool function use used to that which will can lets let allows allow you for it is perform \
     performs take takes capture captures web full text real time semantic fast batch bulk deprecated beta",
);
const NEGATIONS: Vocabulary = Vocabulary("not never no nothing without t");
const WARNINGS: [&str; 7] = [
    "cannot be undone",
    "can t be undone",
    "irreversible",
    "irreversibly",
    "permanently delete",
    "permanently deletes",
    "permanently removes",
];

/// The start of a description, in words.
pub(super) struct Description {
    opening: Vec<String>,
    /// Every word, each between spaces.
    spaced: String,
    /// The verb that the first sentence leads with.
    lead: Option<(String, Category)>,
}

impl Description {
    pub(super) fn new(text: &str) -> Self {
        let text = head(text, MAX_BYTES).trim_start();
        let sentence = text.lines().next().and_then(|line| line.split(". ").next()).unwrap_or_default();
        let opening = words(&sentence.to_lowercase(), MAX_OPENING_BYTES);
        let is_filler = |word: &&String| {
            FILLERS.has(word) || word.ends_with("ly") && *word != "apply" && *word != "reply"
        };
        let first = opening.iter().find(|word| !is_filler(word));
        let lead = first.and_then(|word| inflected_verb(word).or_else(|| lookup(word, &opening)));
        Self { opening, spaced: format!(" {} ", words(&text.to_lowercase(), MAX_BYTES).join(" ")), lead }
    }

    /// What its first sentence adds to what is `known` from the name.
    pub(super) fn sign(&self, known: Option<Category>) -> Option<Sign> {
        let (word, category) = match known {
            None | Some(Category::Read) => self.worst_verb()?,
            // The name is the surer guide, but it must not play down a deletion or a payment.
            Some(Category::Write) => self.lead.clone().filter(|(_, lead)| *lead != Category::Execute)?,
            Some(known) => self.lead.clone().filter(|(_, lead)| *lead == known)?,
        };
        if known == Some(Category::Read) && self.is_loosely_put(&word, category) {
            return None;
        }
        let pays = known.is_none() && category != Category::Read && MONEY.find(&self.opening).is_some();
        let category = if pays { Category::Financial } else { category };
        Some(Sign::new(category, format!("Its description says \"{word}\".")))
    }

    /// Input that reaches a shell, a process or a database, whatever the verb.
    pub(super) fn open_input(&self, name: &[String]) -> Option<Sign> {
        let feeds = Vocabulary("input stdin keys").find(name).is_some()
            && Vocabulary("process shell terminal").find(&self.opening).is_some();
        if feeds && !self.reads() {
            return Some(Sign::new(Category::Execute, "It feeds input to a running program."));
        }
        let queries = self.lead.as_ref().is_some_and(|(verb, _)| verb == "query");
        (queries && self.names_query_language() && !self.only_selects())
            .then(|| Sign::new(Category::Execute, "It takes a query in a language that can write."))
    }

    /// A warning that there is no way back.
    pub(super) fn warning(&self, known: Option<Category>) -> Option<Sign> {
        let phrase = WARNINGS.into_iter().find(|phrase| self.has(phrase))?;
        let category = match known {
            Some(Category::Execute) => Category::Execute,
            // The warning may be about another tool.
            Some(Category::Read) => Category::Other,
            _ => Category::Destructive,
        };
        Some(Sign::new(category, format!("Its description warns \"{}\".", phrase.replace(" t ", "'t "))))
    }

    /// The words of the first sentence.
    pub(super) fn opening(&self) -> &[String] {
        &self.opening
    }

    /// The first sentence, up to where it turns from what the tool gives to how or what for.
    pub(super) fn object(&self) -> &[String] {
        const TURNS: Vocabulary = Vocabulary(
            "with without using via requires needs for about on by if when to that which not never no \
             excluding except",
        );
        self.opening.split(|word| TURNS.has(word)).next().unwrap_or_default()
    }

    pub(super) fn leads_with(&self, category: Category) -> bool {
        self.lead.as_ref().is_some_and(|(_, lead)| *lead == category)
    }

    pub(super) fn reads(&self) -> bool {
        self.leads_with(Category::Read)
    }

    pub(super) fn runs_anything(&self) -> bool {
        self.has("arbitrary") || self.leads_with(Category::Execute) && PROGRAMS.find(&self.opening).is_some()
    }

    pub(super) fn names_query_language(&self) -> bool {
        QUERY_LANGUAGES.find(&self.opening).is_some() && self.has("query")
    }

    pub(super) fn only_selects(&self) -> bool {
        ["read only", "readonly", "select query"].into_iter().any(|phrase| self.has(phrase))
            && !self.has("not read only")
    }

    /// The worst of the leading verb and those joined to it, as in "Lists and deletes".
    fn worst_verb(&self) -> Option<(String, Category)> {
        let affirmed = self.opening.split(|word| NEGATIONS.has(word)).next().unwrap_or_default();
        let joined = affirmed.split(|word| CONJUNCTIONS.has(word)).skip(1).filter_map(|part| {
            let (word, category) = inflected_verb(part.iter().find(|word| *word != "optionally")?)?;
            (category != Category::Read && !ALSO_NOUNS.has(&word) && !VAGUE.has(&word))
                .then_some((word, category))
        });
        joined.chain(self.lead.clone()).max_by_key(|(_, category)| rank(*category))
    }

    /// "Run a search" and "Generate a report" describe reads.
    fn is_loosely_put(&self, verb: &str, category: Category) -> bool {
        const READS: Vocabulary = Vocabulary("search find check checks audit promql logql traceql");
        let runs_a_read = self.only_selects() || self.opening.iter().take(5).any(|word| READS.has(word));
        VAGUE.has(verb) || category == Category::Execute && runs_a_read
    }

    fn has(&self, phrase: &str) -> bool {
        self.spaced.contains(&format!(" {phrase} "))
    }
}

/// "Opens nodes by their names" looks something up, where "opens a ticket" makes something.
fn lookup(verb: &str, opening: &[String]) -> Option<(String, Category)> {
    let by_name = opening.split(|word| word == "by").nth(1).and_then(|rest| Vocabulary("name id").find(rest));
    (matches!(verb, "open" | "opens") && by_name.is_some()).then(|| ("open".to_owned(), Category::Read))
}
