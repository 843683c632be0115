//! Paths into a call, such as `args.files[*].name` or `caller.claims.team`.

use callgate_mcp::{ItemKind, Json, Kind, Lookup};

use crate::call::Call;
use crate::uri::Readings;
use crate::words::{did_you_mean, quote};

const MAX_STEPS: usize = 64;
const ROOTS: &str =
    "write `name`, or start it with `args.`, `caller.id`, `caller.groups`, `caller.claims.` or `time.`";

#[derive(Clone, Debug)]
pub(crate) struct Path {
    /// As written.
    pub(crate) text: String,
    root: Root,
    steps: Vec<Segment>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Root {
    /// The name of the tool or prompt, or the URI.
    Name,
    Arguments,
    CallerId,
    CallerGroups,
    CallerClaims,
}

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    Key(String),
    Index(usize),
    Each,
}

/// What lies at the end of a path.
#[derive(Debug)]
pub(crate) enum Found {
    Value(Json),
    Missing,
    /// The path runs into a value that has no such parts, as a key does into a string.
    Blocked,
    /// `[*]` met something other than a list.
    NotAList,
    /// A key has a look-alike, which a server might read in its place.
    Ambiguous,
}

impl Path {
    /// The error is the likely fix.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let steps = steps(text)?;
        let key = |index: usize| match steps.get(index) {
            Some(Segment::Key(key)) => key.as_str(),
            _ => "",
        };
        let (root, used) = match (key(0), key(1), steps.len()) {
            ("name", _, 1) => (Root::Name, 1),
            ("args", _, 2..) => (Root::Arguments, 1),
            ("caller", "id", 2) => (Root::CallerId, 2),
            ("caller", "groups", 2..=3) if key(2).is_empty() => (Root::CallerGroups, 2),
            ("caller", "claims", 3..) => (Root::CallerClaims, 2),
            ("args", ..) => return Err("name an argument, as in `args.amount`".to_owned()),
            ("caller", ..) => {
                return Err("use `caller.id`, `caller.groups` or `caller.claims.NAME`".to_owned());
            }
            ("state", ..) => {
                return Err(
                    "a counter can only be bounded, by `lt` or `lte` directly in `conditions`".to_owned()
                );
            }
            ("time", _, 2..) => {
                return Err(
                    "only a condition can read `time.weekday`, `time.of_day` or `time.date`".to_owned()
                );
            }
            (_, _, 1) => return Err(format!("did you mean {}?", quote(&format!("args.{text}")))),
            (root, ..) => {
                return Err(
                    did_you_mean(root, ["args", "caller", "time"]).unwrap_or_else(|| ROOTS.to_owned())
                );
            }
        };
        Ok(Self { text: text.to_owned(), root, steps: steps.into_iter().skip(used).collect() })
    }

    pub(crate) fn is_argument(&self) -> bool {
        self.root == Root::Arguments
    }

    pub(crate) fn is_caller(&self) -> bool {
        matches!(self.root, Root::CallerId | Root::CallerGroups | Root::CallerClaims)
    }

    pub(crate) fn is_name(&self) -> bool {
        self.root == Root::Name
    }

    /// Whether `[*]` lets the path reach any number of values.
    pub(crate) fn fans_out(&self) -> bool {
        self.steps.contains(&Segment::Each)
    }

    /// Shows `visit` each thing that the path reaches, until it returns something.
    ///
    /// The `name` of a resource is the canonical reading of its URI.
    pub(crate) fn find<T>(&self, call: &Call<'_>, visit: &mut impl FnMut(Found) -> Option<T>) -> Option<T> {
        let root = match self.root {
            Root::Name if call.item.kind == ItemKind::Resource => {
                match Readings::of(call.item.name).as_ref().and_then(Readings::canonical) {
                    Some(uri) => Json::string(uri),
                    None => return visit(Found::Missing),
                }
            }
            Root::Name => Json::string(call.item.name),
            Root::Arguments => call.arguments.clone(),
            Root::CallerId => Json::string(&call.caller.id),
            Root::CallerGroups => Json::array(call.caller.groups.iter().map(|group| Json::string(group))),
            Root::CallerClaims => call.caller.claims.clone(),
        };
        walk(root, &self.steps, visit)
    }

    /// The value of a path that does not fan out.
    pub(crate) fn value(&self, call: &Call<'_>) -> Option<Json> {
        self.find(call, &mut Found::into_value)
    }

    /// Every value that an `args` path reaches.
    pub(crate) fn values_in(&self, arguments: &Json) -> Vec<Json> {
        let mut values = Vec::new();
        walk::<()>(arguments.clone(), &self.steps, &mut |found: Found| {
            values.extend(found.into_value());
            None
        });
        values
    }
}

impl Found {
    fn into_value(self) -> Option<Json> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }
}

fn walk<T>(value: Json, steps: &[Segment], visit: &mut dyn FnMut(Found) -> Option<T>) -> Option<T> {
    let Some((step, rest)) = steps.split_first() else {
        return visit(Found::Value(value));
    };
    match (step, value.kind()) {
        (_, Kind::Null) => visit(Found::Missing),
        (Segment::Key(key), Kind::Object) => match value.lookup(key) {
            Lookup::Found(member) => walk(member, rest, visit),
            Lookup::Missing => visit(Found::Missing),
            Lookup::Ambiguous => visit(Found::Ambiguous),
        },
        (Segment::Index(index), Kind::Array) => match value.elements().nth(*index) {
            Some(element) => walk(element, rest, visit),
            None => visit(Found::Missing),
        },
        (Segment::Each, Kind::Array) => value.elements().find_map(|element| walk(element, rest, visit)),
        (Segment::Each, _) => visit(Found::NotAList),
        _ => visit(Found::Blocked),
    }
}

fn steps(text: &str) -> Result<Vec<Segment>, String> {
    let (first, mut rest) = bare_key(text)?;
    let mut steps = vec![first];
    while !rest.is_empty() {
        let (step, after) = match (rest.strip_prefix('.'), rest.strip_prefix('[')) {
            (Some(key), _) => bare_key(key)?,
            (_, Some(inside)) => bracket(inside).ok_or(r#"in brackets, write `[0]`, `[*]` or `["key"]`"#)?,
            _ => return Err("separate its parts with dots, and pair its brackets".to_owned()),
        };
        steps.push(step);
        rest = after;
        if steps.len() > MAX_STEPS {
            return Err(format!("use at most {MAX_STEPS} parts"));
        }
    }
    Ok(steps)
}

fn bare_key(text: &str) -> Result<(Segment, &str), &'static str> {
    let (key, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
    match key {
        "" => Err("put a name on both sides of each dot"),
        "*" => Err("write `[*]` for every element of a list"),
        _ if key.trim() != key => Err(r#"remove the space, or write the key as `["key"]`"#),
        _ => Ok((Segment::Key(key.to_owned()), rest)),
    }
}

fn bracket(text: &str) -> Option<(Segment, &str)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let key = strings.next()?.ok()?;
        return Some((Segment::Key(key), text.get(strings.byte_offset()..)?.strip_prefix(']')?));
    }
    let (inside, rest) = text.split_once(']')?;
    Some((if inside == "*" { Segment::Each } else { Segment::Index(inside.parse().ok()?) }, rest))
}
