//! Finds the keys that a file may look for in a call's arguments, so that look-alikes of them can be denied.
//!
//! It follows the file's strings and the arguments through variables, rules and functions. A string counts only
//! where it indexes a part of the arguments, or is compared with one of that part's keys.

use std::collections::{BTreeMap, BTreeSet};

use look_alike::{Name, Names};
use regorus::unstable::{AssignOp, Expr, Literal, LiteralStmt, Module, Ref, Rule, RuleHead};

use crate::builtins;
use crate::shape::{self, Case, Leaf, Place, Shape, Step, Text, descendants, select, wrap};
use crate::syntax::{self, Node, Path};

/// The strings of a literal with more than this many are followed together, so that a long list loads quickly.
const LONG_LITERAL: usize = 64;

pub(crate) fn named_in(module: &Module) -> Names {
    let mut flow = Flow::new(module);
    let rules = syntax::live_rules(module);
    // A rule may be read before all that reaches it is known, so this repeats until nothing is new.
    while std::mem::take(&mut flow.has_grown) {
        flow.visited.clear();
        for rule in &rules {
            flow.rule(rule, Vec::new());
        }
    }
    let mut names = Names::default();
    for (place, text, case) in &flow.found {
        let keys = match text {
            Text::One(key) => std::slice::from_ref(key),
            Text::AnyOf(list) => &flow.lists[*list],
        };
        for key in keys.iter().map(|key| case.apply(key)) {
            match *place {
                Place::At(parent) => names.add(Name { parent: Some(parent.into()), key }),
                Place::Below(parent) => names.add_below(parent, &key),
            }
        }
    }
    names
}

/// A definition, by its offset in the file, with the arguments that it is called with.
type Use<'a> = (u32, Vec<Shape<'a>>);

struct Flow<'a> {
    module: &'a Module,
    package: Vec<&'a str>,
    definitions: BTreeMap<&'a str, Vec<&'a Rule>>,
    values: BTreeMap<Use<'a>, Shape<'a>>,
    visited: BTreeSet<Use<'a>>,
    /// What `with` puts in the place of `input`, `data` or a rule.
    replaced: BTreeMap<&'a str, Shape<'a>>,
    has_grown: bool,
    /// The variables of the rule that is being read.
    locals: BTreeMap<&'a str, Shape<'a>>,
    found: BTreeSet<(Place<'a>, Text<'a>, Case)>,
    /// The long literals, by their range in the file, and the strings in them.
    literals: BTreeMap<(u32, u32), Shape<'a>>,
    lists: Vec<Vec<&'a str>>,
}

impl<'a> Flow<'a> {
    fn new(module: &'a Module) -> Self {
        let mut definitions: BTreeMap<_, Vec<&Rule>> = BTreeMap::new();
        for rule in &module.policy {
            definitions.entry(syntax::name(rule)).or_default().push(rule);
        }
        Self {
            module,
            package: syntax::package(module),
            definitions,
            values: BTreeMap::new(),
            visited: BTreeSet::new(),
            replaced: BTreeMap::new(),
            has_grown: true,
            locals: BTreeMap::new(),
            found: BTreeSet::new(),
            literals: BTreeMap::new(),
            lists: Vec::new(),
        }
    }

    /// Returns a function's result, or what a definition adds to the value of the first name in its head.
    fn rule(&mut self, rule: &'a Rule, arguments: Vec<Shape<'a>>) -> Shape<'a> {
        let this = (rule.span().start, arguments);
        if self.visited.insert(this.clone()) {
            let outer = std::mem::take(&mut self.locals);
            for (parameter, argument) in syntax::parameters(rule).unwrap_or_default().iter().zip(&this.1) {
                self.bind(parameter, argument);
            }
            self.body(rule);
            let value = self.result(rule);
            self.locals = outer;
            self.has_grown |= grow(self.values.entry(this.clone()).or_default(), value);
        }
        self.values.get(&this).cloned().unwrap_or_default()
    }

    /// Rego's statements have no order, so they are read until no variable gains anything.
    fn body(&mut self, rule: &'a Rule) {
        let size = |flow: &Self| flow.locals.values().map(Shape::len).sum::<usize>();
        loop {
            let known = size(self);
            for node in syntax::walk(rule) {
                match node {
                    Node::Statement(statement) => self.statement(statement),
                    Node::Term(
                        Expr::Array { .. } | Expr::Set { .. } | Expr::Object { .. } | Expr::String { .. },
                    ) => {}
                    Node::Reference(expr) | Node::Term(expr) => drop(self.value(expr)),
                }
            }
            if size(self) == known {
                return;
            }
        }
    }

    fn result(&mut self, rule: &'a Rule) -> Shape<'a> {
        let (_, indexes) = taken_apart(syntax::head(rule));
        let computed = indexes.iter().filter(|index| matches!(index, Index::Expr(_))).count();
        let mut value: Shape =
            syntax::results(rule).into_iter().skip(computed).flat_map(|expr| self.value(expr)).collect();
        match rule {
            _ if syntax::parameters(rule).is_some() => return value,
            Rule::Spec { head: RuleHead::Set { .. }, .. } => value = wrap(value, Step::Element),
            _ => {}
        }
        indexes.into_iter().rev().fold(value, |value, index| self.member(index, value))
    }

    fn statement(&mut self, statement: &'a LiteralStmt) {
        match &statement.literal {
            Literal::SomeIn { key, value, collection, .. } => {
                let collection = self.value(collection);
                key.iter().for_each(|key| self.bind(key, &select(&collection, Step::Key)));
                self.bind(value, &select(&collection, Step::AnyValue));
            }
            Literal::Every { key, value, domain, .. } => {
                let domain = self.value(domain);
                for (name, step) in key.iter().map(|key| (key, Step::Key)).chain([(value, Step::AnyValue)]) {
                    self.locals.entry(name.text()).or_default().extend(select(&domain, step));
                }
            }
            _ => {}
        }
        for with in &statement.with_mods {
            let (root, indexes) = self.resolved(&with.refr);
            let value = self.value(&with.r#as);
            let value = indexes.into_iter().rev().fold(value, |value, index| self.member(index, value));
            self.has_grown |= grow(self.replaced.entry(root.unwrap_or_default()).or_default(), value);
        }
    }

    fn bind(&mut self, pattern: &'a Expr, value: &Shape<'a>) {
        match pattern {
            Expr::Var { span, .. } if span.text() == "_" => {}
            Expr::Var { span, .. } => self.locals.entry(span.text()).or_default().extend(value.clone()),
            Expr::Array { items, .. } => {
                for (position, item) in items.iter().enumerate() {
                    self.bind(item, &select(value, Step::Position(position)));
                }
            }
            Expr::Object { fields, .. } => {
                for (_, key, member) in fields {
                    let selected = self.index(value, Index::Expr(key));
                    self.bind(member, &selected);
                }
            }
            _ => {
                let written = self.value(pattern);
                self.compare(value, &written);
            }
        }
    }

    fn value(&mut self, expr: &'a Expr) -> Shape<'a> {
        if !matches!(expr, Expr::Array { .. } | Expr::Set { .. } | Expr::Object { .. }) {
            return self.computed(expr);
        }
        let range = (expr.span().start, expr.span().end);
        if let Some(known) = self.literals.get(&range) {
            return known.clone();
        }
        let value = self.computed(expr);
        if value.len() <= LONG_LITERAL
            || syntax::walk_expr(expr)
                .iter()
                .any(|node| matches!(node, Node::Reference(_) | Node::Term(Expr::Call { .. })))
        {
            return value;
        }
        self.literals.entry(range).or_insert(shape::grouped(value, &mut self.lists)).clone()
    }

    fn computed(&mut self, expr: &'a Expr) -> Shape<'a> {
        match expr {
            Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } => self.reference(expr),
            Expr::Call { fcn, params, .. } => self.call(fcn, params),
            Expr::Array { items, .. } => (items.iter().enumerate())
                .flat_map(|(position, item)| wrap(self.value(item), Step::Position(position)))
                .collect(),
            Expr::Set { items, .. } => {
                wrap(items.iter().flat_map(|item| self.value(item)).collect(), Step::Element)
            }
            Expr::Object { fields, .. } => {
                fields.iter().flat_map(|(_, key, value)| self.field(key, value)).collect()
            }
            Expr::ArrayCompr { term, .. } => wrap(self.value(term), Step::AnyValue),
            Expr::SetCompr { term, .. } => wrap(self.value(term), Step::Element),
            Expr::ObjectCompr { key, value, .. } => self.field(key, value),
            Expr::BoolExpr { lhs, rhs, .. } => {
                self.operands(lhs, rhs);
                Shape::new()
            }
            Expr::BinExpr { lhs, rhs, .. } | Expr::ArithExpr { lhs, rhs, .. } => {
                self.operands(lhs, rhs).into_iter().flatten().collect()
            }
            Expr::AssignExpr { op, lhs, rhs, .. } => {
                let [left, right] = self.operands(lhs, rhs);
                self.bind(lhs, &right);
                if !matches!(op, AssignOp::ColEq) {
                    self.bind(rhs, &left);
                }
                Shape::new()
            }
            Expr::Membership { key, value, collection, .. } => {
                let collection = self.value(collection);
                for (part, step) in key.iter().map(|key| (key, Step::Key)).chain([(value, Step::AnyValue)]) {
                    let part = self.value(part);
                    self.compare(&part, &select(&collection, step));
                }
                Shape::new()
            }
            _ => syntax::string(expr).map(text).unwrap_or_default(),
        }
    }

    fn operands(&mut self, lhs: &'a Expr, rhs: &'a Expr) -> [Shape<'a>; 2] {
        let sides = [self.value(lhs), self.value(rhs)];
        self.compare(&sides[0], &sides[1]);
        sides
    }

    fn field(&mut self, key: &'a Expr, value: &'a Expr) -> Shape<'a> {
        let value = self.value(value);
        self.member(Index::Expr(key), value)
    }

    /// Returns an object with one member.
    fn member(&mut self, index: Index<'a>, value: Shape<'a>) -> Shape<'a> {
        let step = index.name().map_or(Step::AnyValue, Step::Field);
        wrap(self.key(index), Step::Key).into_iter().chain(wrap(value, step)).collect()
    }

    fn key(&mut self, index: Index<'a>) -> Shape<'a> {
        match index {
            Index::Name(name) => text(name),
            Index::Expr(expr) => self.value(expr),
        }
    }

    fn reference(&mut self, expr: &'a Expr) -> Shape<'a> {
        let (start, written) = taken_apart(expr);
        let Expr::Var { span, .. } = start else {
            let value = self.value(start);
            return self.follow(value, &written);
        };
        // A variable may hide a rule or an import in only a part of the rule, so both count.
        let local = self.locals.get(span.text()).cloned().unwrap_or_default();
        let (root, indexes) = self.resolved(expr);
        let mut global = root.and_then(|root| self.replaced.get(root)).cloned().unwrap_or_default();
        if root == Some("input") {
            global.extend(shape::of(Leaf::Input));
        }
        for rule in self.definitions_of(root, &indexes) {
            if syntax::parameters(rule).is_none() {
                global.extend(self.rule(rule, Vec::new()));
            }
        }
        self.follow(local, &written).into_iter().chain(self.follow(global, &indexes)).collect()
    }

    /// Takes a reference apart, with an import expanded and the file's own package left out.
    fn resolved(&self, expr: &'a Expr) -> (Option<&'a str>, Vec<Index<'a>>) {
        let (_, written) = taken_apart(expr);
        let path = Path::resolved(expr, self.module);
        let imported = path.keys[..path.keys.len() - written.len()].iter().flatten();
        let mut indexes: Vec<_> = imported.map(|name| Index::Name(name)).chain(written).collect();
        match path.names().strip_prefix(self.package.as_slice()) {
            Some([name, ..]) if indexes.len() >= self.package.len() => {
                (Some(name), indexes.split_off(self.package.len()))
            }
            _ => (path.root, indexes),
        }
    }

    fn definitions_of(&self, root: Option<&str>, indexes: &[Index<'a>]) -> Vec<&'a Rule> {
        let named = root.and_then(|root| self.definitions.get(root)).into_iter().flatten().copied();
        let fits = |rule: &&Rule| {
            let keys = Path::of(syntax::head(rule)).keys;
            keys.iter().zip(indexes).all(|(key, index)| key.zip(index.name()).is_none_or(|(a, b)| a == b))
        };
        named.filter(fits).collect()
    }

    fn follow(&mut self, value: Shape<'a>, indexes: &[Index<'a>]) -> Shape<'a> {
        indexes.iter().fold(value, |value, &index| self.index(&value, index))
    }

    fn index(&mut self, collection: &Shape<'a>, index: Index<'a>) -> Shape<'a> {
        if collection.is_empty() {
            return Shape::new();
        }
        let (keys, key) = (select(collection, Step::Key), self.key(index));
        self.compare(&keys, &key);
        if let Index::Expr(pattern @ (Expr::Var { .. } | Expr::Array { .. } | Expr::Object { .. })) = index {
            self.bind(pattern, &keys);
        }
        select(collection, index.name().map_or(Step::AnyValue, Step::Field))
    }

    fn call(&mut self, function: &'a Expr, params: &'a [Ref<Expr>]) -> Shape<'a> {
        let (root, indexes) = self.resolved(function);
        let mut own = self.definitions_of(root, &indexes);
        own.retain(|rule| syntax::parameters(rule).is_some());
        let name = Path::of(function).names().join(".");
        let arity = match own.first() {
            Some(rule) => syntax::parameters(rule).map(<[_]>::len),
            None => builtins::find(&name).map(|builtin| builtin.arity),
        };
        let Some((inputs, output)) = arity.and_then(|arity| params.split_at_checked(arity)) else {
            return Shape::new();
        };
        let arguments: Vec<_> = inputs.iter().map(|input| self.value(input)).collect();
        let result = if own.is_empty() {
            self.builtin(&name, inputs, &arguments)
        } else {
            own.into_iter().flat_map(|rule| self.rule(rule, arguments.clone())).collect()
        };
        output.iter().for_each(|output| self.bind(output, &result));
        result
    }

    fn builtin(&mut self, name: &str, inputs: &'a [Ref<Expr>], arguments: &[Shape<'a>]) -> Shape<'a> {
        match (name, arguments) {
            ("lower", [value]) => shape::recased(value, Case::Lower),
            ("upper", [value]) => shape::recased(value, Case::Upper),
            ("count", _) => Shape::new(),
            ("object.keys", [object]) => wrap(select(object, Step::Key), Step::Element),
            ("object.get", [object, _, default]) => {
                self.get(object, &inputs[1]).into_iter().chain(default.clone()).collect()
            }
            ("object.filter" | "object.remove", [object, keys]) => {
                for step in [Step::Key, Step::AnyValue] {
                    self.compare(&select(object, Step::Key), &select(keys, step));
                }
                object.clone()
            }
            ("walk", [value]) => {
                let values = descendants(value);
                let path = wrap(select(&values, Step::Key), Step::AnyValue);
                wrap(path, Step::Position(0)).into_iter().chain(wrap(values, Step::Position(1))).collect()
            }
            // Any other function may compare its arguments, and may return any of them.
            _ => {
                let mut result = Shape::new();
                for argument in arguments.iter().map(shape::rearranged) {
                    self.compare(&result, &argument);
                    result.extend(argument);
                }
                if name.ends_with("split") { wrap(result, Step::AnyValue) } else { result }
            }
        }
    }

    /// The key of `object.get` may also be an array of keys, each one level deeper.
    fn get(&mut self, object: &Shape<'a>, key: &'a Expr) -> Shape<'a> {
        if let Expr::Array { items, .. } = key {
            let indexes: Vec<_> = items.iter().map(|item| Index::Expr(item)).collect();
            return self.follow(object.clone(), &indexes);
        }
        let mut found = self.index(object, Index::Expr(key));
        let path = select(&self.value(key), Step::AnyValue);
        if !path.is_empty() {
            let inner = descendants(object);
            self.compare(&select(&inner, Step::Key), &path);
            found.extend(inner);
        }
        found
    }

    fn compare(&mut self, left: &Shape<'a>, right: &Shape<'a>) {
        self.found.extend(shape::keys_met(left, right));
        self.found.extend(shape::keys_met(right, left));
    }
}

#[derive(Clone, Copy)]
enum Index<'a> {
    Name(&'a str),
    Expr(&'a Expr),
}

impl<'a> Index<'a> {
    fn name(self) -> Option<&'a str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Expr(expr) => syntax::string(expr),
        }
    }
}

/// Returns what a reference starts with, and its indexes.
fn taken_apart(reference: &Expr) -> (&Expr, Vec<Index<'_>>) {
    let (parent, index) = match reference {
        Expr::RefDot { refr, field, .. } => (refr, Index::Name(field.0.text())),
        Expr::RefBrack { refr, index, .. } => (refr, Index::Expr(index)),
        start => return (start, Vec::new()),
    };
    let (start, mut indexes) = taken_apart(parent);
    indexes.push(index);
    (start, indexes)
}

fn text(text: &str) -> Shape<'_> {
    shape::of(Leaf::Text(Text::One(text), Case::AsWritten))
}

/// Returns whether `more` held anything new.
fn grow<'a>(shape: &mut Shape<'a>, more: Shape<'a>) -> bool {
    let known = shape.len();
    shape.extend(more);
    shape.len() > known
}
