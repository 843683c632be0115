//! Judges a parsed statement. Only the kinds of statement, source and function named here pass.

use std::ops::ControlFlow::{self, Break, Continue};

use sqlparser::ast::{
    AccessExpr, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, InTarget, ObjectName, Query,
    Select, SetExpr, Statement, TableFactor, Value, Visit, Visitor,
};

use crate::dialect::Dialect;
use crate::introspection::{INDEX_PRAGMAS, TABLE_PRAGMAS, VALUE_PRAGMAS};
use crate::names::{is_listed, shown};
use crate::{Settings, TOO_DEEP, functions};

const MAX_EXPRESSION_DEPTH: usize = 256;
const NOT_READ_ONLY: &str = "has a statement that is not read-only; use SELECT";
const UNKNOWN_CLAUSE: &str = "has a clause that the guard cannot judge";

type Flow = ControlFlow<String>;

pub(crate) fn check(statement: &Statement, settings: &Settings) -> Result<(), String> {
    match statement.visit(&mut Walk { settings, scopes: Vec::new(), depth: 0 }) {
        Continue(()) => Ok(()),
        Break(refusal) => Err(refusal),
    }
}

struct Walk<'a> {
    settings: &'a Settings,
    /// One for each query that the walk is inside.
    scopes: Vec<Scope>,
    depth: usize,
}

/// The names that a query's WITH defines. Until its definition ends, a name still means the real table.
struct Scope {
    names: Vec<Ident>,
    /// Definitions are a query's first subqueries, so this counts the ones that have ended.
    subqueries_ended: usize,
    recursive: bool,
}

impl Scope {
    fn visible(&self) -> impl Iterator<Item = &Ident> {
        self.names.iter().take(self.subqueries_ended + usize::from(self.recursive))
    }
}

impl Visitor for Walk<'_> {
    type Break = String;

    fn pre_visit_statement(&mut self, statement: &Statement) -> Flow {
        match statement {
            // What is explained is visited next, and ANALYZE would run it.
            Statement::Query(_) | Statement::Explain { .. } => Continue(()),
            Statement::ExplainTable { table_name, .. } => self.check_table(table_name),
            _ => Break(NOT_READ_ONLY.into()),
        }
    }

    fn pre_visit_query(&mut self, query: &Query) -> Flow {
        refuse_if(!query.locks.is_empty(), "takes a lock")?;
        refuse_if(query.settings.is_some() || !query.pipe_operators.is_empty(), UNKNOWN_CLAUSE)?;
        check_body(&query.body)?;
        let definitions = query.with.iter().flat_map(|with| &with.cte_tables);
        let needs_no_keyword = matches!(self.settings.dialect, Dialect::Sqlite | Dialect::MsSql);
        self.scopes.push(Scope {
            names: definitions.map(|definition| definition.alias.name.clone()).collect(),
            subqueries_ended: 0,
            recursive: needs_no_keyword || query.with.as_ref().is_some_and(|with| with.recursive),
        });
        Continue(())
    }

    fn post_visit_query(&mut self, _query: &Query) -> Flow {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.subqueries_ended += 1;
        }
        Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> Flow {
        refuse_if(select.into.is_some(), "writes with INTO")?;
        refuse_if(!select.lateral_views.is_empty(), UNKNOWN_CLAUSE)
    }

    fn pre_visit_table_factor(&mut self, source: &TableFactor) -> Flow {
        match source {
            TableFactor::Table { name, args: Some(given), .. } => self.check_function(name, &given.args),
            TableFactor::Function { name, args, .. } => self.check_function(name, args),
            TableFactor::Table { name, with_hints, .. } => {
                refuse_if(!with_hints.iter().all(takes_no_lock), "has a table hint, which may take a lock")?;
                self.check_table(name)
            }
            TableFactor::Derived { .. }
            | TableFactor::NestedJoin { .. }
            | TableFactor::Pivot { .. }
            | TableFactor::Unpivot { .. }
            | TableFactor::UNNEST { .. }
            | TableFactor::JsonTable { .. }
            | TableFactor::OpenJsonTable { .. } => Continue(()),
            _ => Break(UNKNOWN_CLAUSE.into()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> Flow {
        self.depth += 1;
        refuse_if(self.depth > MAX_EXPRESSION_DEPTH, TOO_DEEP)?;
        match expr {
            Expr::Function(function) => match &function.args {
                FunctionArguments::List(list) => self.check_function(&function.name, &list.args),
                _ => self.check_function(&function.name, &[]),
            },
            // SQLite's `x IN name` reads a table without a FROM.
            Expr::In { target: InTarget::Table { name, args: None }, .. } => self.check_table(name),
            Expr::In { target: InTarget::Table { name, args: Some(_) }, .. } => {
                self.check_function(name, &[])
            }
            Expr::CompoundIdentifier(parts) => {
                parts.last().map_or(Continue(()), |last| self.check_field(last))
            }
            Expr::CompoundFieldAccess { access_chain, .. } => {
                access_chain.iter().try_for_each(|access| match access {
                    AccessExpr::Dot(Expr::Identifier(field)) => self.check_field(field),
                    AccessExpr::Dot(_) => Break(UNKNOWN_CLAUSE.into()),
                    _ => Continue(()),
                })
            }
            _ => Continue(()),
        }
    }

    fn post_visit_expr(&mut self, _expr: &Expr) -> Flow {
        self.depth -= 1;
        Continue(())
    }
}

impl Walk<'_> {
    fn check_table(&self, name: &ObjectName) -> Flow {
        let parts = parts(name)?;
        let Some(tables) = &self.settings.tables else {
            // SQLite runs a pragma that is read as a table, and this one writes.
            refuse_if(
                parts.iter().any(|part| part.value.eq_ignore_ascii_case("pragma_optimize")),
                NOT_READ_ONLY,
            )?;
            return refuse_if(names_a_file(&parts), "reads a file in place of a table");
        };
        let folded: Vec<_> = parts.iter().map(|part| self.settings.dialect.fold(part)).collect();
        if tables.iter().any(|table| table.matches(&folded)) || self.is_defined_by_with(&parts) {
            return Continue(());
        }
        let allowed: Vec<_> = tables.iter().map(|table| table.text.as_str()).collect();
        Break(format!("reads `{}`, which is not an allowed table: {}", shown(&folded), allowed.join(", ")))
    }

    fn is_defined_by_with(&self, parts: &[&Ident]) -> bool {
        let [name] = parts else { return false };
        // The parser may take `FROM ONLY secrets` for a table called `only`, with an alias.
        !name.value.eq_ignore_ascii_case("only")
            && self
                .scopes
                .iter()
                .flat_map(Scope::visible)
                .any(|defined| self.settings.dialect.surely_same(defined, name))
    }

    fn check_function(&self, name: &ObjectName, arguments: &[FunctionArg]) -> Flow {
        let name: Vec<_> = parts(name)?.into_iter().map(functions::fold).collect();
        let bare = functions::built_in(&name).unwrap_or_default();
        let pragma = bare.strip_prefix("pragma_").unwrap_or_default();
        let literal = arguments.first().and_then(string_in);
        // `credentials` judges the setting's name, which it can do only if that is written out.
        if bare == "current_setting" && literal.is_some()
            || is_listed(INDEX_PRAGMAS, pragma)
            || is_listed(VALUE_PRAGMAS, pragma)
        {
            return Continue(());
        }
        match literal {
            _ if !is_listed(TABLE_PRAGMAS, pragma) => self.check_call(&name),
            _ if self.settings.tables.is_none() => Continue(()),
            Some(table) if arguments.len() == 1 && !self.is_defined_by_with(&[&Ident::new(table)]) => {
                self.check_table(&ObjectName::from(vec![Ident::new(table)]))
            }
            _ => self.check_call(&name),
        }
    }

    fn check_field(&self, field: &Ident) -> Flow {
        let name = functions::fold(field);
        if self.settings.dialect.may_be(Dialect::Postgres) && functions::may_be_a_call(&name) {
            return self.check_call(&[name]);
        }
        Continue(())
    }

    fn check_call(&self, name: &[String]) -> Flow {
        // A wildcard such as `pg_*` must not open the functions that are known to do harm.
        let known = functions::built_in(name).filter(|bare| functions::has_effects(bare));
        let mut added = self.settings.functions.iter().filter(|added| added.matches(name));
        if functions::only_computes(name) || added.any(|added| known.is_none_or(|bare| added.ends_with(bare)))
        {
            return Continue(());
        }
        Break(format!("calls `{}`, which is not an allowed function", shown(name)))
    }
}

fn check_body(body: &SetExpr) -> Flow {
    let mut pending = vec![body];
    while let Some(body) = pending.pop() {
        match body {
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => {}
            SetExpr::SetOperation { left, right, .. } => pending.extend([&**left, &**right]),
            _ => return Break(NOT_READ_ONLY.into()),
        }
    }
    Continue(())
}

fn string_in(argument: &FunctionArg) -> Option<&str> {
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(literal))) = argument else { return None };
    match &literal.value {
        Value::SingleQuotedString(text) => Some(text),
        _ => None,
    }
}

fn takes_no_lock(hint: &Expr) -> bool {
    const HINTS: &str = "nolock readuncommitted readpast noexpand";
    matches!(hint, Expr::Identifier(name) if is_listed(HINTS, &name.value.to_ascii_lowercase()))
}

/// DuckDB reads `FROM "a/b"` and `FROM data.csv` as files.
fn names_a_file(parts: &[&Ident]) -> bool {
    let name = parts.iter().map(|part| part.value.to_ascii_lowercase()).collect::<Vec<_>>().join(".");
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    name.contains(['/', '\\']) || is_listed("csv tsv parquet json jsonl ndjson xlsx gz", extension)
}

/// Some databases read a string in a name's place as a file.
fn parts(name: &ObjectName) -> ControlFlow<String, Vec<&Ident>> {
    let parts = name.0.iter().map(|part| part.as_ident().filter(|part| part.quote_style != Some('\'')));
    match parts.collect::<Option<Vec<_>>>() {
        Some(parts) => Continue(parts),
        None => Break("has a string or a call in place of a name".into()),
    }
}

fn refuse_if(refused: bool, refusal: &str) -> Flow {
    if refused { Break(refusal.into()) } else { Continue(()) }
}
