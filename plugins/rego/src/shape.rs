//! What is known at load about a Rego value: the file's strings and the parts of the arguments that it may hold.

use std::collections::{BTreeMap, BTreeSet};

/// Variables that share a name can seem to hold each other, so nesting needs an end.
const MAX_NESTING: usize = 8;
const ARGUMENTS: &str = "arguments";

/// Everything that a value may be or hold.
pub(crate) type Shape<'a> = BTreeSet<Fact<'a>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fact<'a> {
    /// The way from the value to the leaf, with the first step last.
    steps: Vec<Step<'a>>,
    leaf: Leaf<'a>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Leaf<'a> {
    Text(Text<'a>, Case),
    Input,
    Part(Place<'a>),
    KeyOf(Place<'a>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Text<'a> {
    One(&'a str),
    /// Any string of a list that [`grouped`] made, by the list's number.
    AnyOf(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Case {
    AsWritten,
    Lower,
    Upper,
}

impl Case {
    pub(crate) fn apply(self, text: &str) -> String {
        match self {
            Self::AsWritten => text.to_owned(),
            Self::Lower => text.to_lowercase(),
            Self::Upper => text.to_uppercase(),
        }
    }
}

/// A part of the arguments, by the last key on the way to it that is known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place<'a> {
    At(&'a str),
    Below(&'a str),
}

/// A step into a collection.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step<'a> {
    Key,
    Field(&'a str),
    Position(usize),
    AnyValue,
    /// A set's element is both a key and a value.
    Element,
}

impl Step<'_> {
    fn overlaps(self, other: Self) -> bool {
        match (self, other) {
            (Self::Element, _) | (_, Self::Element) => true,
            (Self::Key, _) | (_, Self::Key) => self == other,
            _ => self == other || self == Self::AnyValue || other == Self::AnyValue,
        }
    }
}

impl<'a> Leaf<'a> {
    fn child(&self, step: Step<'a>) -> Option<Self> {
        Some(match (self, step) {
            (Self::Input, Step::Field(ARGUMENTS) | Step::AnyValue) => Self::Part(Place::At(ARGUMENTS)),
            (Self::Part(place), Step::Key) => Self::KeyOf(*place),
            (Self::Part(_), Step::Field(key)) => Self::Part(Place::At(key)),
            (Self::Part(Place::At(key) | Place::Below(key)), _) => Self::Part(Place::Below(key)),
            _ => return None,
        })
    }
}

pub(crate) fn of(leaf: Leaf<'_>) -> Shape<'_> {
    Shape::from([Fact { steps: Vec::new(), leaf }])
}

/// Returns a collection that holds `shape` at `step`.
pub(crate) fn wrap<'a>(shape: Shape<'a>, step: Step<'a>) -> Shape<'a> {
    let wrapped = |mut fact: Fact<'a>| {
        fact.steps.push(step);
        fact
    };
    shape.into_iter().filter(|fact| fact.steps.len() < MAX_NESTING).map(wrapped).collect()
}

/// Returns what a collection holds at `step`.
pub(crate) fn select<'a>(shape: &Shape<'a>, step: Step<'a>) -> Shape<'a> {
    let selected = |fact: &Fact<'a>| match fact.steps.split_last() {
        Some((first, rest)) => {
            first.overlaps(step).then(|| Fact { steps: rest.to_vec(), leaf: fact.leaf.clone() })
        }
        None => Some(Fact { steps: Vec::new(), leaf: fact.leaf.child(step)? }),
    };
    shape.iter().filter_map(selected).collect()
}

/// Returns a value together with the values at every depth in it.
pub(crate) fn descendants<'a>(shape: &Shape<'a>) -> Shape<'a> {
    let mut all = shape.clone();
    loop {
        let known = all.len();
        all.extend(select(&all, Step::AnyValue));
        if all.len() == known {
            return all;
        }
    }
}

/// Returns what a built-in may make of a value: the same in another order, or one of its elements.
pub(crate) fn rearranged<'a>(shape: &Shape<'a>) -> Shape<'a> {
    let mut all = Shape::new();
    for mut fact in shape.iter().cloned() {
        if let Some(Step::Position(_) | Step::AnyValue | Step::Element) = fact.steps.last() {
            fact.steps.pop();
            all.insert(fact.clone());
            fact.steps.push(Step::Element);
        }
        all.insert(fact);
    }
    all
}

/// Returns a long literal with its elements no longer told apart, and moves their strings to `lists`.
pub(crate) fn grouped<'a>(shape: Shape<'a>, lists: &mut Vec<Vec<&'a str>>) -> Shape<'a> {
    let (mut all, mut groups) = (Shape::new(), BTreeMap::<_, Vec<_>>::new());
    for mut fact in shape {
        if let Some(first @ (Step::Field(_) | Step::Position(_))) = fact.steps.last_mut() {
            *first = Step::AnyValue;
        }
        match fact.leaf {
            Leaf::Text(Text::One(text), Case::AsWritten) => groups.entry(fact.steps).or_default().push(text),
            _ => all.extend([fact]),
        }
    }
    for (steps, texts) in groups {
        all.insert(Fact { steps, leaf: Leaf::Text(Text::AnyOf(lists.len()), Case::AsWritten) });
        lists.push(texts);
    }
    all
}

/// Returns a string after a change of case. A key that went through one matches in every spelling, so it drops out.
pub(crate) fn recased<'a>(shape: &Shape<'a>, case: Case) -> Shape<'a> {
    let changed = |fact: &Fact<'a>| match &fact.leaf {
        Leaf::Text(text, _) => Some(Fact { steps: fact.steps.clone(), leaf: Leaf::Text(*text, case) }),
        _ => None,
    };
    shape.iter().filter_map(changed).collect()
}

/// Returns the strings in `written` that meet a key of the arguments when it is compared with `given`.
pub(crate) fn keys_met<'a>(given: &Shape<'a>, written: &Shape<'a>) -> Vec<(Place<'a>, Text<'a>, Case)> {
    let met = |given: &Fact<'a>, written: &Fact<'a>| {
        let Leaf::Text(text, case) = written.leaf else { return None };
        let mut steps = written.steps.iter().rev();
        given.steps.iter().rev().try_for_each(|step| steps.next()?.overlaps(*step).then_some(()))?;
        match steps.try_fold(given.leaf.clone(), |leaf, step| leaf.child(*step))? {
            Leaf::KeyOf(place) => Some((place, text, case)),
            _ => None,
        }
    };
    let given = given.iter().filter(|fact| !matches!(fact.leaf, Leaf::Text(..)));
    given.flat_map(|given| written.iter().filter_map(move |written| met(given, written))).collect()
}
