//! Go's time layouts, which spell a format by writing out Monday 2 January 2006, 15:04:05 -0700.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

const MONTHS: &str = "January February March April May June July August September October November December";
const WEEKDAYS: &str = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday";

/// The fields of a layout, each before any that is a prefix of it.
const FIELDS: &str = "January Jan Monday Mon MST 2006 002 01 02 03 04 05 06 15 1 2 __2 _2 3 4 5 PM pm \
    -07:00:00 -070000 -07:00 -0700 -07 Z07:00:00 Z070000 Z07:00 Z0700 Z07";

#[derive(Clone, Copy)]
enum Part<'a> {
    Literal(char),
    Field(&'a str),
    /// A fraction of a second, such as `.000`, or `.999` to leave out trailing zeros.
    Fraction(&'a str),
}

pub(super) fn format(layout: &str, time: &ZonedDateTime) -> String {
    let part = |part: Part| match part {
        Part::Literal(c) => c.to_string(),
        Part::Field(field) => format_field(field, time),
        Part::Fraction(fraction) => {
            let digits = format!("{}{:09}", &fraction[..1], time.subsec_nanosecond());
            let digits = &digits[..fraction.len().min(digits.len())];
            let trimmed = digits.trim_end_matches('0').trim_end_matches(['.', ',']);
            if fraction.ends_with('9') { trimmed } else { digits }.to_owned()
        }
    };
    parts(layout).into_iter().map(part).collect()
}

fn format_field(field: &str, time: &ZonedDateTime) -> String {
    let name = |names: &str, index: i8| {
        let name = names.split(' ').nth(index as usize).unwrap_or_default();
        if field.len() == 3 { &name[..3] } else { name }.to_owned()
    };
    let number: i16 = match field {
        "January" | "Jan" => return name(MONTHS, time.month() - 1),
        "Monday" | "Mon" => return name(WEEKDAYS, time.weekday().to_monday_zero_offset()),
        "MST" => return time.time_zone().to_offset_info(time.timestamp()).abbreviation().to_owned(),
        "PM" => return if time.hour() < 12 { "AM" } else { "PM" }.into(),
        "pm" => return if time.hour() < 12 { "am" } else { "pm" }.into(),
        "2006" => time.year(),
        "06" => time.year() % 100,
        "01" | "1" => time.month().into(),
        "02" | "2" | "_2" => time.day().into(),
        "002" | "__2" => time.day_of_year(),
        "15" => time.hour().into(),
        "03" | "3" => ((time.hour() + 11) % 12 + 1).into(),
        "04" | "4" => time.minute().into(),
        "05" | "5" => time.second().into(),
        _ => return format_offset(field, time.offset().seconds()),
    };
    let width = field.len();
    if field.starts_with('_') { format!("{number:width$}") } else { format!("{number:0width$}") }
}

fn format_offset(field: &str, seconds: i32) -> String {
    if seconds == 0 && field.starts_with('Z') {
        return "Z".into();
    }
    let (sign, seconds) = (if seconds < 0 { '-' } else { '+' }, seconds.abs());
    let colon = if field.contains(':') { ":" } else { "" };
    let whole =
        format!("{sign}{:02}{colon}{:02}{colon}{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    whole[..field.len()].to_owned()
}

pub(super) fn parse(layout: &str, text: &str) -> Option<Timestamp> {
    let parts = parts(layout);
    let mut parser = Parser { rest: text, month: 1, day: 1, ..Parser::default() };
    for (index, &part) in parts.iter().enumerate() {
        match part {
            Part::Literal(' ') if index > 0 && matches!(parts[index - 1], Part::Literal(' ')) => {}
            Part::Literal(' ') => parser.rest = parser.rest.strip_prefix(' ')?.trim_start_matches(' '),
            Part::Literal(c) => parser.rest = parser.rest.strip_prefix(c)?,
            Part::Fraction(fraction) => {
                let length = parser.fraction();
                (fraction.ends_with('9') || length == fraction.len()).then_some(())?;
            }
            Part::Field(field) => {
                parser.field(field)?;
                // Seconds may have a fraction that the layout does not mention.
                if matches!(field, "05" | "5") && !matches!(parts.get(index + 1), Some(Part::Fraction(_))) {
                    parser.fraction();
                }
            }
        }
    }
    parser.finish()
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    year: i32,
    month: i32,
    day: i32,
    day_of_year: Option<i32>,
    hour: i32,
    is_afternoon: Option<bool>,
    minute: i32,
    second: i32,
    nanosecond: i32,
    offset_seconds: i32,
}

impl Parser<'_> {
    fn field(&mut self, field: &str) -> Option<()> {
        let width = field.len();
        if field.starts_with('_') {
            self.rest = self.rest.trim_start_matches(' ');
        }
        match field {
            "January" | "Jan" => self.month = self.name(MONTHS, width == 3)? + 1,
            "Monday" | "Mon" => _ = self.name(WEEKDAYS, width == 3)?,
            // An abbreviation does not identify a zone, so Go takes it as UTC.
            "MST" => {
                let length = self.rest.bytes().take_while(u8::is_ascii_uppercase).count();
                self.rest = (3..=5).contains(&length).then(|| &self.rest[length..])?;
            }
            "PM" | "pm" => {
                let (half, rest) = self.rest.split_at_checked(2)?;
                let morning = if field == "PM" { "AM" } else { "am" };
                self.is_afternoon = Some((half == field || half == morning).then_some(half == field)?);
                self.rest = rest;
            }
            "2006" => self.year = self.number(4, 4)?,
            "06" => self.year = self.number(2, 2).map(|year| year + if year < 69 { 2000 } else { 1900 })?,
            "01" | "1" => self.month = self.number(width, 2)?,
            "02" | "2" => self.day = self.number(width, 2)?,
            "_2" => self.day = self.number(1, 2)?,
            "002" => self.day_of_year = Some(self.number(3, 3)?),
            "__2" => self.day_of_year = Some(self.number(1, 3)?),
            "15" => self.hour = self.number(1, 2)?,
            "03" | "3" => self.hour = self.number(width, 2).filter(|&hour| hour <= 12)?,
            "04" | "4" => self.minute = self.number(width, 2)?,
            "05" | "5" => self.second = self.number(width, 2)?,
            _ => self.offset_seconds = self.offset(field)?,
        }
        Some(())
    }

    fn offset(&mut self, field: &str) -> Option<i32> {
        let (sign, rest) = self.rest.split_at_checked(1)?;
        self.rest = rest;
        let sign = match sign {
            "Z" if field.starts_with('Z') => return Some(0),
            "+" => 1,
            "-" => -1,
            _ => return None,
        };
        let mut seconds = self.number(2, 2).filter(|&hours| hours <= 24)? * 3600;
        for unit in [60, 1].into_iter().take(field.matches('0').count() / 2) {
            if field.contains(':') {
                self.rest = self.rest.strip_prefix(':')?;
            }
            seconds += self.number(2, 2).filter(|&count| count <= 60)? * unit;
        }
        Some(sign * seconds)
    }

    /// Reads a fraction of a second if one follows, and returns its length with the separator.
    fn fraction(&mut self) -> usize {
        let after = self.rest.strip_prefix(['.', ',']).unwrap_or_default();
        let (digits, rest) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        if digits.is_empty() {
            return 0;
        }
        self.nanosecond = format!("{digits:0<9.9}").parse().unwrap_or_default();
        self.rest = rest;
        digits.len() + 1
    }

    fn name(&mut self, names: &str, is_short: bool) -> Option<i32> {
        names.split(' ').zip(0..).find_map(|(name, index)| {
            let name = if is_short { &name[..3] } else { name };
            let (start, rest) = self.rest.split_at_checked(name.len())?;
            self.rest = start.eq_ignore_ascii_case(name).then_some(rest)?;
            Some(index)
        })
    }

    fn number(&mut self, shortest: usize, longest: usize) -> Option<i32> {
        let length = self.rest.bytes().take(longest).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        digits.parse().ok().filter(|_| length >= shortest)
    }

    fn finish(self) -> Option<Timestamp> {
        let hour = match self.is_afternoon {
            Some(true) if self.hour < 12 => self.hour + 12,
            Some(false) if self.hour == 12 => 0,
            _ => self.hour,
        };
        // Each number was read from at most four digits, and each that is cast to `i8` from at most two.
        let mut date = Date::new(self.year as i16, self.month as i8, self.day as i8).ok()?;
        if let Some(day) = self.day_of_year {
            date = date.with().day_of_year(day as i16).build().ok()?;
        }
        let time = Time::new(hour as i8, self.minute as i8, self.second as i8, self.nanosecond).ok()?;
        let local = Offset::UTC.to_timestamp(DateTime::from_parts(date, time)).ok()?;
        let offset = SignedDuration::from_secs(self.offset_seconds.into());
        local.checked_sub(offset).ok().filter(|_| self.rest.is_empty())
    }
}

fn parts(layout: &str) -> Vec<Part<'_>> {
    let (mut parts, mut rest) = (Vec::new(), named(layout));
    while let Some(c) = rest.chars().next() {
        let part = fraction(rest).map(Part::Fraction).or_else(|| field(rest).map(Part::Field));
        let part = part.unwrap_or(Part::Literal(c));
        rest = match part {
            Part::Literal(c) => &rest[c.len_utf8()..],
            Part::Field(text) | Part::Fraction(text) => &rest[text.len()..],
        };
        parts.push(part);
    }
    parts
}

fn field(layout: &str) -> Option<&'static str> {
    let field = FIELDS.split(' ').find(|field| layout.starts_with(field))?;
    let is_in_word =
        matches!(field, "Jan" | "Mon") && layout[3..].starts_with(|c: char| c.is_ascii_lowercase());
    (!is_in_word && !layout.starts_with("_2006")).then_some(field)
}

fn fraction(layout: &str) -> Option<&str> {
    let after = layout.strip_prefix(['.', ','])?;
    let digit = after.chars().next().filter(|c| matches!(c, '0' | '9'))?;
    let rest = after.trim_start_matches(digit);
    (!rest.starts_with(|c: char| c.is_ascii_digit())).then(|| &layout[..layout.len() - rest.len()])
}

/// OPA accepts the names of Go's layout constants.
fn named(layout: &str) -> &str {
    match layout {
        "ANSIC" => "Mon Jan _2 15:04:05 2006",
        "UnixDate" => "Mon Jan _2 15:04:05 MST 2006",
        "RubyDate" => "Mon Jan 02 15:04:05 -0700 2006",
        "RFC822" => "02 Jan 06 15:04 MST",
        "RFC822Z" => "02 Jan 06 15:04 -0700",
        "RFC850" => "Monday, 02-Jan-06 15:04:05 MST",
        "RFC1123" => "Mon, 02 Jan 2006 15:04:05 MST",
        "RFC1123Z" => "Mon, 02 Jan 2006 15:04:05 -0700",
        "RFC3339" => "2006-01-02T15:04:05Z07:00",
        "RFC3339Nano" => "2006-01-02T15:04:05.999999999Z07:00",
        _ => layout,
    }
}
