//! Conditions on `time.weekday`, `time.of_day` and `time.date`, and their `timezone`.

use std::ops::RangeInclusive;

use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::Reader;
use super::values::Fields;
use crate::condition::Condition;
use crate::data::Entries;
use crate::time::{DAY_SECONDS, Field, TimeCondition, Times};
use crate::words::{clip, did_you_mean, one_of, quote};
use crate::yaml::Node;

/// The file's own `timezone`.
#[derive(Default)]
pub(super) enum DefaultZone {
    #[default]
    Absent,
    /// Its mistake has been reported.
    Invalid,
    Named(TimeZone),
}

pub(super) fn is_on_time(condition: &Fields<'_>) -> bool {
    condition.get("path").and_then(Node::text).is_some_and(|path| path.starts_with("time."))
}

impl Reader {
    pub(super) fn default_zone(&mut self, policy: &Fields<'_>) {
        if let Some(node) = policy.get("timezone") {
            self.timezone = self.zone(node).map_or(DefaultZone::Invalid, DefaultZone::Named);
        }
    }

    pub(super) fn time_condition(&mut self, fields: &Fields<'_>) -> Option<TimeCondition> {
        let path = fields.get("path")?;
        let zone = self.zone_for(fields);
        self.reads_time = true;
        if fields.has("optional") {
            self.error(fields.span_of("optional"), "the time is never missing", "remove `optional`");
        }
        let Some(field) = Field::ALL.into_iter().find(|field| path.text() == Some(field.path())) else {
            return self.expected(
                path,
                "a part of the time",
                format!("use {}", one_of(Field::ALL.map(Field::path))),
            );
        };
        let op = self.word(fields, "op")?;
        if !ops(field).contains(&op) {
            let message = format!("`{op}` does not apply to `{}`", field.path());
            return self.fail(
                fields.span_of("op"),
                message,
                format!("use {}", one_of(ops(field).iter().copied())),
            );
        }
        let (times, value) = if !fields.has("value_from") {
            let node = fields.get("value")?;
            (Times::Ranges(self.time_ranges(field, op, node)?), written(node))
        } else if field == Field::Date {
            let list = self.file_list(fields, Entries::Dates)?;
            let file = list.file.clone();
            (Times::DatesInFile(list), file)
        } else {
            return self.fail(fields.span_of("value_from"), "a file can list only dates", "use `value`");
        };
        let (negated, written) = (matches!(op, "neq" | "not_in"), format!("{op} {}", clip(&value)));
        Some(TimeCondition { field, zone: zone?, times, negated, written, span: path.span })
    }

    /// Refuses `gte 22:00` beside `lt 06:00`, which reads like a night but never holds.
    pub(super) fn check_time_bounds(&mut self, parts: &[Condition]) {
        let mut earlier: Option<(&TimeZone, RangeInclusive<i32>)> = None;
        for part in parts {
            let Condition::Time(time) = part else { continue };
            let (Field::OfDay, Times::Ranges(ranges)) = (time.field, &time.times) else { continue };
            let [range] = ranges.as_slice() else { continue };
            if let Some((zone, other)) = earlier.replace((&time.zone, range.clone()))
                && zone.iana_name() == time.zone.iana_name()
                && (range.start() > other.end() || other.start() > range.end())
            {
                let fix = "for a range over midnight, use `op: between` with `value: [\"22:00\", \"06:00\"]`; for either of two ranges, use `any`";
                self.error(time.span, "no time of day satisfies both this condition and the one before", fix);
            }
        }
    }

    fn time_ranges(&mut self, field: Field, op: &str, node: &Node) -> Option<Vec<RangeInclusive<i32>>> {
        let range = match op {
            "between" => return self.between(field, node),
            "in" | "not_in" => {
                return Some(
                    self.at_least_one(node, |reader, item| reader.time_value(field, item).map(|it| it..=it)),
                );
            }
            "lt" => i32::MIN..=self.time_value(field, node)? - 1,
            "lte" => i32::MIN..=self.time_value(field, node)?,
            "gt" => self.time_value(field, node)? + 1..=i32::MAX,
            "gte" => self.time_value(field, node)?..=i32::MAX,
            _ => self.time_value(field, node).map(|value| value..=value)?,
        };
        Some(vec![range])
    }

    /// A range of days includes its last day, while a range of hours stops at its end, as people use the words.
    fn between(&mut self, field: Field, node: &Node) -> Option<Vec<RangeInclusive<i32>>> {
        let Some([start, end]) = node.items() else {
            let example = match field {
                Field::Weekday => "[mon, fri]",
                Field::OfDay => r#"["09:00", "17:00"]"#,
                Field::Date => "[2026-12-24, 2027-01-01]",
            };
            return self.expected(
                node,
                "a start and an end for `between`",
                format!("write them as `{example}`"),
            );
        };
        let (start, end) = (self.time_value(field, start), self.time_value(field, end));
        let (start, end) = (start?, end?);
        let last = if field == Field::OfDay { end - 1 } else { end };
        match field {
            Field::OfDay if start == end || (start, end) == (DAY_SECONDS, 0) => self.fail(
                node.span,
                "this range ends when it starts",
                "a whole day is from `00:00` to `24:00`",
            ),
            Field::Date if start > end => {
                self.fail(node.span, "this range ends before it starts", "swap the dates")
            }
            _ if start > end => Some(vec![start..=i32::MAX, i32::MIN..=last]),
            _ => Some(vec![start..=last]),
        }
    }

    fn time_value(&mut self, field: Field, node: &Node) -> Option<i32> {
        let (what, fix) = match field {
            Field::Weekday => ("a weekday", "use `mon`, `tue`, `wed`, `thu`, `fri`, `sat` or `sun`"),
            Field::OfDay => {
                ("a time of day", "use the 24-hour clock with two digits, as in `09:00` or `17:30`")
            }
            Field::Date => ("a date", "write it as `2026-12-25`"),
        };
        node.text().and_then(|text| field.parse(text)).or_else(|| self.expected(node, what, fix))
    }

    /// There is no fallback to UTC or to the machine's zone, since either would shift the hours unnoticed.
    fn zone_for(&mut self, condition: &Fields<'_>) -> Option<TimeZone> {
        match (condition.get("timezone"), &self.timezone) {
            (Some(node), _) => self.zone(node),
            (None, DefaultZone::Named(zone)) => Some(zone.clone()),
            (None, DefaultZone::Absent) if !condition.has_unknown => {
                let fix = "add one such as `timezone: Europe/Berlin` here, or at the top of the file";
                self.fail(condition.span_of("path"), "a condition on the time needs a time zone", fix)
            }
            (None, _) => None,
        }
    }

    /// Uses the database in the binary, so that all replicas agree whatever their machines have installed.
    fn zone(&mut self, node: &Node) -> Option<TimeZone> {
        let (name, database) = (self.name(node)?, TimeZoneDatabase::bundled());
        let by_city = "name a region and a city, such as `America/New_York`, or `UTC`";
        // The database has `EST` and `GMT`, but as zones that never change to summer time.
        if ["EST", "MST", "HST", "GMT"].iter().any(|fixed| fixed.eq_ignore_ascii_case(name)) {
            return self.fail(
                node.span,
                format!("{} does not follow daylight saving time", quote(name)),
                by_city,
            );
        }
        database.get(name).ok().filter(|zone| !zone.is_unknown()).or_else(|| {
            let city = |zone: &str| zone.rsplit('/').next().unwrap_or(zone).replace(' ', "_");
            let wanted = city(name);
            let zones: Vec<String> = database.available().map(|zone| zone.to_string()).collect();
            let near =
                |zone: &&String| zone.contains('/') && did_you_mean(&wanted, [city(zone).as_str()]).is_some();
            let guess =
                zones.iter().filter(near).min_by_key(|zone| strsim::osa_distance(&wanted, &city(zone)));
            // Abbreviations and offsets are too short to be told apart from the names of other zones.
            let guess = guess.filter(|_| wanted.len() > 4 && !wanted.contains(['+', '-']));
            let fix =
                guess.map_or_else(|| by_city.to_owned(), |zone| format!("did you mean {}?", quote(zone)));
            self.fail(node.span, format!("unknown time zone {}", quote(name)), fix)
        })
    }
}

fn ops(field: Field) -> &'static [&'static str] {
    match field {
        Field::Weekday => &["eq", "neq", "in", "not_in", "between"],
        Field::OfDay => &["between", "lt", "lte", "gt", "gte"],
        Field::Date => &["eq", "neq", "in", "not_in", "between", "lt", "lte", "gt", "gte"],
    }
}

fn written(node: &Node) -> String {
    match node.items() {
        Some(items) => format!("[{}]", items.iter().filter_map(Node::text).collect::<Vec<_>>().join(", ")),
        None => node.text().unwrap_or_default().to_owned(),
    }
}
