//! Classes a tool by its definition, and says why.

mod concerns;
mod description;
mod name;
mod schema;
mod stakes;
#[cfg(test)]
mod tests;
mod vocabulary;

use callgate_mcp::Json;

pub use self::concerns::concerns;
use self::description::Description;
use self::vocabulary::SWEEPING;
pub use self::vocabulary::{Vocabulary, words};
use crate::category::{Category, Class, Risk};

const MAX_NAME_BYTES: usize = 256;

/// Classes a tool by its name, description, schema and annotations.
pub fn classify(tool: &Json) -> Class {
    let name = text(tool, "name");
    let name_words = words(&name, MAX_NAME_BYTES);
    let description = Description::new(&text(tool, "description"));

    let mut evidence = Evidence::default();
    evidence.add(name::sign(&name_words, &description));
    evidence.add(description.sign(evidence.category));
    evidence.add(description.open_input(&name_words));
    evidence.add(description.warning(evidence.category));
    evidence.add(schema::sign(tool, &name_words, evidence.category, &description));
    if name.len() > MAX_NAME_BYTES {
        evidence.add(Some(Sign::new(Category::Other, "Its name is too long to judge.")));
    }
    evidence.add(hint(tool, evidence.category));
    if name_words == ["query"] && text(tool, "description").trim().is_empty() {
        evidence
            .add(Some(Sign::new(Category::Other, "A query may write, and nothing says that it does not.")));
    }
    evidence.into_class(tool, &name_words, &description)
}

/// One thing that points to a category.
struct Sign {
    category: Category,
    why: String,
}

impl Sign {
    fn new(category: Category, why: impl Into<String>) -> Self {
        Self { category, why: why.into() }
    }
}

/// The worst category so far, and the signs that point to it.
#[derive(Default)]
struct Evidence {
    category: Option<Category>,
    why: Vec<String>,
}

impl Evidence {
    fn add(&mut self, sign: Option<Sign>) {
        let Some(sign) = sign else { return };
        if self.category.is_none_or(|known| rank(sign.category) > rank(known)) {
            *self = Self { category: Some(sign.category), why: vec![sign.why] };
        } else if self.category == Some(sign.category) {
            self.why.push(sign.why);
        }
    }

    fn into_class(mut self, tool: &Json, name: &[String], description: &Description) -> Class {
        let category = self.category.unwrap_or(Category::Other);
        if self.why.is_empty() {
            self.why.push(Class::UNEXPLAINED.into());
        }
        let usual = match category {
            Category::Read => Risk::Low,
            Category::Write | Category::Other => Risk::Medium,
            Category::Execute | Category::Destructive | Category::Financial => Risk::High,
        };
        let (risk, why) = aggravation(category, tool, name, description).unzip();
        self.why.extend(why);
        Class { category, risk: risk.unwrap_or(usual), why: self.why.join(" ") }
    }
}

/// A higher risk than is usual in the category, and the reason for it.
fn aggravation(
    category: Category,
    tool: &Json,
    name: &[String],
    description: &Description,
) -> Option<(Risk, String)> {
    let high = |why| (Risk::High, why);
    let critical = |why: &str| (Risk::Critical, why.to_owned());
    match category {
        Category::Read => stakes::credentials(name, description).map(high).or_else(|| {
            let why = match stakes::access(name) {
                _ if description.names_query_language() => {
                    "Only the server keeps its queries from writing.".into()
                }
                word => format!("It may show who has access (\"{}\").", word?),
            };
            Some((Risk::Medium, why))
        }),
        Category::Write => stakes::reach(name, description).map(high),
        Category::Other => {
            let money = || name::money(name).map(|word| format!("It may move money (\"{word}\")."));
            stakes::credentials(name, description)
                .or_else(|| stakes::reach(name, description))
                .or_else(money)
                .map(high)
        }
        Category::Execute if schema::takes_program(tool) || description.runs_anything() => {
            Some(critical("The caller chooses what it runs."))
        }
        Category::Execute => is_marked_destructive(tool).then(|| critical(MARKED_DESTRUCTIVE)),
        Category::Destructive => {
            SWEEPING.find(name).map(|word| critical(&format!("It can remove much at once (\"{word}\").")))
        }
        Category::Financial => schema::amount(tool).map(|_| critical("The caller chooses the amount.")),
    }
}

const MARKED_DESTRUCTIVE: &str = "The server marks it as destructive.";

/// What the annotations admit to. A claim to be harmless counts for nothing.
fn hint(tool: &Json, known: Option<Category>) -> Option<Sign> {
    // What runs commands can destroy too, and must stay under the rules for `execute`.
    if is_marked_destructive(tool) && known != Some(Category::Execute) {
        return Some(Sign::new(Category::Destructive, MARKED_DESTRUCTIVE));
    }
    (annotation(tool, "readOnlyHint") == Some(false) && known == Some(Category::Read))
        .then(|| Sign::new(Category::Write, "The server marks it as not read-only."))
}

/// MCP gives `destructiveHint` no meaning on a read-only tool, where some SDKs fill in `true`.
fn is_marked_destructive(tool: &Json) -> bool {
    annotation(tool, "destructiveHint") == Some(true) && annotation(tool, "readOnlyHint") != Some(true)
}

fn annotation(tool: &Json, name: &str) -> Option<bool> {
    tool.at(&["annotations", name])?.as_bool()
}

/// Where signs disagree, the higher rank wins.
pub(crate) fn rank(category: Category) -> u8 {
    match category {
        Category::Read => 0,
        Category::Other => 1,
        Category::Write => 2,
        Category::Execute => 3,
        Category::Destructive => 4,
        Category::Financial => 5,
    }
}

fn text(object: &Json, key: &str) -> String {
    object.get(key).and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}
