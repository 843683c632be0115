//! The databases that the guard knows how to read for.

use serde::Deserialize;
use sqlparser::ast::Ident;
use sqlparser::dialect::{GenericDialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Dialect {
    /// Any of the others, so the precautions for all of them apply.
    #[default]
    Generic,
    #[serde(alias = "postgresql")]
    Postgres,
    #[serde(alias = "mariadb")]
    MySql,
    Sqlite,
    #[serde(alias = "sqlserver")]
    MsSql,
}

impl Dialect {
    pub(crate) fn grammar(self) -> &'static dyn sqlparser::dialect::Dialect {
        match self {
            Self::Generic => &GenericDialect {},
            Self::Postgres => &PostgreSqlDialect {},
            Self::MySql => &MySqlDialect {},
            Self::Sqlite => &SQLiteDialect {},
            Self::MsSql => &MsSqlDialect {},
        }
    }

    pub(crate) fn may_be(self, other: Self) -> bool {
        self == other || self == Self::Generic
    }

    /// One part of a table's name, as the database looks it up.
    pub(crate) fn fold(self, name: &Ident) -> String {
        match self {
            Self::MySql => name.value.clone(),
            Self::Generic | Self::Postgres if name.quote_style.is_some() => name.value.clone(),
            _ => name.value.to_ascii_lowercase(),
        }
    }

    /// Whether two names are the same however the database is set up.
    pub(crate) fn surely_same(self, left: &Ident, right: &Ident) -> bool {
        self.fold(left) == self.fold(right)
            && (matches!(self, Self::Postgres | Self::Sqlite) || left.value == right.value)
    }
}
