//! Brings a store of format 1 to format 2.

use rusqlite::{Connection, Result, params};

use crate::name;

pub(super) fn to_format_2(db: &Connection) -> Result<()> {
    db.execute_batch(include_str!("format_2.sql"))?;
    let mut rename = db.prepare("UPDATE counters SET name = ?2 WHERE id = ?1")?;
    let mut next = db.prepare("SELECT id, name FROM counters WHERE id > ?1 ORDER BY id LIMIT 1000")?;
    let mut last = 0;
    loop {
        let batch: Vec<(i64, Option<Vec<u8>>)> =
            next.query_map([last], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_>>()?;
        if batch.is_empty() {
            return Ok(());
        }
        for (id, old) in batch {
            last = id;
            if let Some(new) = old.and_then(|old| name::upgraded(str::from_utf8(&old).ok()?)) {
                rename.execute(params![id, new.as_bytes()])?;
            }
        }
    }
}

/// Fills an empty database of format 1 with the rows of the one at `uri`.
pub(super) fn copy_from(db: &Connection, uri: &str) -> Result<()> {
    db.execute("ATTACH ?1 AS old", [uri])?;
    let copied = db.execute_batch(
        "BEGIN;
         INSERT INTO main.counters SELECT * FROM old.counters;
         INSERT INTO main.charges SELECT * FROM old.charges;
         INSERT INTO main.states SELECT * FROM old.states;
         COMMIT;",
    );
    copied.and_then(|()| db.execute_batch("DETACH old"))
}
