//! Judges a parsed statement. Only the kinds of statement, source and function named here pass.

use std::ops::ControlFlow::{self, Break, Continue};

use sqlparser::ast::{
    AccessExpr, Expr, Ident, InTarget, ObjectName, Query, Select, SetExpr, Statement, TableFactor, Visit,
    Visitor,
};

use crate::dialect::Dialect;
use crate::names::shown;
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
            _ if is_show(statement) => refuse_if(
                self.settings.tables.is_some(),
                "uses SHOW, which is not kept to the allowed tables",
            ),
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
            TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } => {
                self.check_function(name)
            }
            TableFactor::Table { name, with_hints, .. } => {
                refuse_if(!with_hints.iter().all(is_nolock), "has a table hint, which may take a lock")?;
                self.check_table(name)
            }
            TableFactor::Derived { .. }
            | TableFactor::NestedJoin { .. }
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
            Expr::Function(function) => self.check_function(&function.name),
            // SQLite's `x IN name` reads a table without a FROM.
            Expr::In { target: InTarget::Table { name, args: None }, .. } => self.check_table(name),
            Expr::In { target: InTarget::Table { name, args: Some(_) }, .. } => self.check_function(name),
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
        let Some(tables) = &self.settings.tables else { return Continue(()) };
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

    fn check_function(&self, name: &ObjectName) -> Flow {
        self.check_call(&parts(name)?.into_iter().map(functions::fold).collect::<Vec<_>>())
    }

    fn check_field(&self, field: &Ident) -> Flow {
        let name = functions::fold(field);
        if self.settings.dialect.may_be(Dialect::Postgres) && functions::may_be_a_call(&name) {
            return self.check_call(&[name]);
        }
        Continue(())
    }

    fn check_call(&self, name: &[String]) -> Flow {
        if functions::only_computes(name) || self.settings.functions.iter().any(|added| added.matches(name)) {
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

fn is_show(statement: &Statement) -> bool {
    match statement {
        // The parser files every SHOW that it does not know here, and drops its expressions.
        Statement::ShowVariable { variable } => variable.len() == 1,
        Statement::ShowColumns { .. }
        | Statement::ShowCreate { .. }
        | Statement::ShowDatabases { .. }
        | Statement::ShowSchemas { .. }
        | Statement::ShowTables { .. }
        | Statement::ShowViews { .. } => true,
        _ => false,
    }
}

fn is_nolock(hint: &Expr) -> bool {
    matches!(hint, Expr::Identifier(name) if name.value.eq_ignore_ascii_case("nolock"))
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
