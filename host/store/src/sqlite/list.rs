//! Lists the keys, counters and prefixes in the store.

use rusqlite::{Connection, Result, Row, params};

use super::counter::Counter;
use crate::{Gauge, Limit, MAX_LISTED, Window};

pub(super) fn keys(db: &Connection, prefix: &str, family: &str, now: i64) -> Result<Vec<String>> {
    let (first, end) = super::sweep::range_of(family);
    db.prepare_cached(
        "SELECT name FROM states WHERE prefix = ?1 AND name >= ?2 AND name < ?3 AND expires > ?4 LIMIT ?5",
    )?
    .query_map(params![prefix, first, end, now, MAX_LISTED], name)?
    .collect()
}

pub(super) fn gauges(db: &Connection, prefix: &str, now: i64) -> Result<Vec<Gauge>> {
    let limit = |row: &Row<'_>| {
        let length = row.get::<_, i64>(3)?.cast_unsigned();
        let window = if row.get(4)? { Window::Fixed(length) } else { Window::Sliding(length) };
        Ok(Limit {
            counter: name(row)?,
            label: row.get(1)?,
            max: row.get(2)?,
            cost: 0,
            window,
            monitor: false,
        })
    };
    let gauge = |limit: Limit| Ok(Gauge { used: Counter::load(db, prefix, &limit, now)?.used(db)?, limit });
    db.prepare_cached(
        "SELECT name, label, max, window_ms, fixed FROM counters
         WHERE prefix = ?1 AND name IS NOT NULL AND until > ?2 ORDER BY clock DESC LIMIT ?3",
    )?
    .query_map(params![prefix, now, MAX_LISTED], limit)?
    .map(|limit| gauge(limit?))
    .collect()
}

pub(super) fn prefixes(db: &Connection, now: i64) -> Result<Vec<String>> {
    db.prepare_cached(
        "SELECT prefix FROM states WHERE expires > ?1
         UNION SELECT prefix FROM counters WHERE until > ?1 AND name IS NOT NULL LIMIT ?2",
    )?
    .query_map(params![now, MAX_LISTED], |row| row.get(0))?
    .collect()
}

fn name(row: &Row<'_>) -> Result<String> {
    Ok(String::from_utf8_lossy(&row.get::<_, Vec<u8>>(0)?).into_owned())
}
