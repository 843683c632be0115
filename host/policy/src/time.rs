//! Conditions on the weekday, time of day and date of a call, as a wall clock in a named zone shows them.

use std::fmt;
use std::ops::RangeInclusive;

use callgate_mcp::Json;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use crate::data::FileList;
use crate::problem::Span;

pub(crate) const DAY_SECONDS: i32 = 24 * 60 * 60;
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Debug)]
pub(crate) struct TimeCondition {
    pub(crate) field: Field,
    pub(crate) zone: TimeZone,
    pub(crate) times: Times,
    /// Whether the condition holds outside `times` instead.
    pub(crate) negated: bool,
    /// The op and its value as written, for explanations.
    pub(crate) written: String,
    pub(crate) span: Span,
}

/// A part of the local time. Each is compared as a whole number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    /// From 1 for Monday to 7 for Sunday.
    Weekday,
    /// Seconds since 00:00 on the clock.
    OfDay,
    /// The digits of `YYYYMMDD`.
    Date,
}

#[derive(Debug)]
pub(crate) enum Times {
    Ranges(Vec<RangeInclusive<i32>>),
    DatesInFile(FileList),
}

impl TimeCondition {
    /// `None` is unknown.
    pub(crate) fn holds(&self, time_ms: u64) -> Option<bool> {
        let local = self.local(time_ms)?;
        let included = match &self.times {
            Times::Ranges(ranges) => {
                let value = self.field.of(local);
                ranges.iter().any(|range| range.contains(&value))
            }
            Times::DatesInFile(list) => list.includes(&Json::string(&local.date().to_string()))?,
        };
        Some(included != self.negated)
    }

    pub(crate) fn explain(&self, time_ms: u64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(local) = self.local(time_ms) else { return f.write_str("the time is out of range") };
        let verb = match self.holds(time_ms) {
            Some(true) => "holds",
            Some(false) => "does not hold",
            None => "is unknown",
        };
        let (now, zone) = (local.strftime("%A %Y-%m-%d %H:%M:%S"), self.zone.iana_name().unwrap_or("UTC"));
        write!(f, "it is {now} in {zone}, so `{} {}` {verb}", self.field.path(), self.written)
    }

    fn local(&self, time_ms: u64) -> Option<DateTime> {
        Some(self.zone.to_datetime(Timestamp::from_millisecond(time_ms.try_into().ok()?).ok()?))
    }
}

impl Field {
    pub(crate) const ALL: [Self; 3] = [Self::Weekday, Self::OfDay, Self::Date];

    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Weekday => "time.weekday",
            Self::OfDay => "time.of_day",
            Self::Date => "time.date",
        }
    }

    /// Reads a value as a policy writes it.
    pub(crate) fn parse(self, text: &str) -> Option<i32> {
        match self {
            Self::Weekday => {
                let text = text.to_ascii_lowercase();
                let is_named = |name: &str| name == text || (text.len() == 3 && name.starts_with(&text));
                (1..).zip(WEEKDAYS).find(|(_, name)| is_named(name)).map(|(number, _)| number)
            }
            Self::OfDay => parse_time_of_day(text),
            Self::Date => parse_date(text).map(date_number),
        }
    }

    fn of(self, local: DateTime) -> i32 {
        match self {
            Self::Weekday => local.weekday().to_monday_one_offset().into(),
            Self::OfDay => {
                (i32::from(local.hour()) * 60 + i32::from(local.minute())) * 60 + i32::from(local.second())
            }
            Self::Date => date_number(local.date()),
        }
    }
}

/// Reads exactly `YYYY-MM-DD`.
pub(crate) fn parse_date(text: &str) -> Option<Date> {
    text.parse::<Date>().ok().filter(|date| date.to_string() == text)
}

fn date_number(date: Date) -> i32 {
    (i32::from(date.year()) * 100 + i32::from(date.month())) * 100 + i32::from(date.day())
}

/// Reads `HH:MM` or `HH:MM:SS`, up to `24:00`. The hour needs two digits, because `5:00` may mean the afternoon.
fn parse_time_of_day(text: &str) -> Option<i32> {
    let two_digits = |part: &str| {
        let is_digits = part.len() == 2 && part.bytes().all(|digit| digit.is_ascii_digit());
        part.parse::<i32>().ok().filter(|number| is_digits && *number < 60)
    };
    let seconds = match text.split(':').map(two_digits).collect::<Option<Vec<_>>>()?.as_slice() {
        [hour, minute] => (hour * 60 + minute) * 60,
        [hour, minute, second] => (hour * 60 + minute) * 60 + second,
        _ => return None,
    };
    (seconds <= DAY_SECONDS).then_some(seconds)
}
