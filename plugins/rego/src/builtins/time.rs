//! `time.*`, on the call's own time and a bundled zone database.

use std::cell::Cell;

use anyhow::{Context, Result, bail};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use regorus::Value;

use super::{Supplied, array, integer, layout, string};

const OUT_OF_RANGE: &str = "gives a time outside the years 1678 to 2262";
const SECOND: i128 = 1_000_000_000;

pub(super) const FUNCTIONS: &[Supplied] = &[
    ("time.add_date", 4, add_date),
    ("time.clock", 1, |args| Ok(array(fields(&zoned(&args[0])?).into_iter().skip(3)))),
    ("time.date", 1, |args| Ok(array(fields(&zoned(&args[0])?).into_iter().take(3)))),
    ("time.diff", 2, diff),
    ("time.format", 1, format),
    ("time.now_ns", 0, |_| Ok((i128::from(NOW_MS.get()) * 1_000_000).into())),
    ("time.parse_duration_ns", 1, |args| {
        Ok(duration(string(&args[0])?).context("expects a duration")?.into())
    }),
    ("time.parse_ns", 2, |args| parse(string(&args[0])?, &args[1])),
    ("time.parse_rfc3339_ns", 1, |args| parse("RFC3339", &args[0])),
    ("time.weekday", 1, |args| Ok(layout::format("Monday", &zoned(&args[0])?).into())),
];

thread_local! {
    static NOW_MS: Cell<i64> = const { Cell::new(0) };
}

/// Sets what `time.now_ns` answers.
pub(crate) fn set_time(unix_ms: i64) {
    NOW_MS.set(unix_ms);
}

/// Reads a zone if the name is one. The database keeps it.
pub(super) fn prepare_zone(name: &str) {
    let _ = zone(name);
}

/// Reads OPA's operand for a time: nanoseconds, or an array of those and a zone.
fn zoned(operand: &Value) -> Result<ZonedDateTime> {
    let (nanoseconds, zone) = match operand {
        Value::Array(items) if items.len() > 1 => (&operand[0], zone(string(&operand[1])?)?),
        Value::Array(_) => (&operand[0], TimeZone::UTC),
        _ => (operand, TimeZone::UTC),
    };
    Ok(Timestamp::from_nanosecond(integer(nanoseconds)?.into())?.to_zoned_datetime(zone))
}

fn zone(name: &str) -> Result<TimeZone> {
    match name {
        "" | "UTC" => Ok(TimeZone::UTC),
        "Local" => bail!("has no local zone here; name one, such as Europe/Berlin"),
        _ => (TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name)))
            .context("expects a known time zone"),
    }
}

fn fields(time: &ZonedDateTime) -> [i64; 6] {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i64::from);
    [time.year().into(), month, day, hour, minute, second]
}

fn nanoseconds(time: Timestamp) -> Result<Value> {
    Ok(i64::try_from(time.as_nanosecond()).context(OUT_OF_RANGE)?.into())
}

fn format(args: &[Value]) -> Result<Value> {
    let layout = match &args[0][2] {
        Value::Undefined => "",
        layout => string(layout)?,
    };
    Ok(layout::format(if layout.is_empty() { "RFC3339Nano" } else { layout }, &zoned(&args[0])?).into())
}

fn parse(layout: &str, text: &Value) -> Result<Value> {
    nanoseconds(layout::parse(layout, string(text)?).context("expects a time that fits the layout")?)
}

/// As in Go, a day that the month lacks runs over: a month after 31 January is in March.
fn add_date(args: &[Value]) -> Result<Value> {
    let start = zoned(&integer(&args[0])?.into())?;
    let (years, months, days) = (integer(&args[1])?, integer(&args[2])?, integer(&args[3])?);
    let add = || {
        let year = i128::from(start.year()) + i128::from(years);
        let month = year * 12 + i128::from(start.month() - 1) + i128::from(months);
        let first =
            Date::new(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as i8 + 1, 1).ok()?;
        let first = TimeZone::UTC.to_timestamp(DateTime::from_parts(first, start.time())).ok()?;
        let seconds = days.checked_add(i64::from(start.day() - 1))?.checked_mul(86_400)?;
        first.checked_add(SignedDuration::from_secs(seconds)).ok()
    };
    nanoseconds(add().context(OUT_OF_RANGE)?)
}

/// Subtracts field by field in the first operand's zone, borrowing days from the earlier time's month.
fn diff(args: &[Value]) -> Result<Value> {
    let first = zoned(&args[0])?;
    let second = zoned(&args[1])?.with_time_zone(first.time_zone().clone());
    let (earlier, later) = if first <= second { (first, second) } else { (second, first) };
    let (from, mut difference) = (fields(&earlier), fields(&later));
    let sizes = [0, 12, earlier.days_in_month().into(), 24, 60, 60];
    for field in (0..6).rev() {
        difference[field] -= from[field];
        if field > 0 && difference[field] < 0 {
            difference[field] += sizes[field];
            difference[field - 1] -= 1;
        }
    }
    Ok(array(difference))
}

/// Reads a duration such as `1h30m` or `-1.5s`.
fn duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: i128 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3_600 * SECOND,
            "d" => 86_400 * SECOND,
            "w" => 7 * 86_400 * SECOND,
            "y" => 365 * 86_400 * SECOND,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let scaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(unit)?;
        total = total.checked_add(scaled / 10_i128.checked_pow(fraction.len().try_into().ok()?)?)?;
        rest = after;
        if rest.is_empty() {
            return (if text.starts_with('-') { -total } else { total }).try_into().ok();
        }
    }
}
