//! Avro's dates and times, as ISO 8601 text.

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::misfit::{Misfit, Result};

const DAY: i64 = 24 * 60 * 60;
/// In seconds since 1970: the years with four digits.
const SPELLED: std::ops::Range<i64> = -62_167_219_200..253_402_300_800;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// What a number counts. The `u8` is the digits of a second that it keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Date,
    Time(u8),
    Timestamp(u8),
    LocalTimestamp(u8),
}

impl Clock {
    pub fn of_int(name: &str) -> Option<Self> {
        match name {
            "date" => Some(Self::Date),
            "time-millis" => Some(Self::Time(3)),
            _ => None,
        }
    }

    pub fn of_long(name: &str) -> Option<Self> {
        let (what, unit) = name.rsplit_once('-')?;
        let units = [("millis", 3), ("micros", 6), ("nanos", 9)];
        let (_, digits) = units.into_iter().find(|(name, _)| *name == unit)?;
        match (what, digits) {
            ("time", 6) => Some(Self::Time(digits)),
            ("timestamp", _) => Some(Self::Timestamp(digits)),
            ("local-timestamp", _) => Some(Self::LocalTimestamp(digits)),
            _ => None,
        }
    }

    /// Writes a JSON string. A count that no calendar has, such as a marker for "never", keeps
    /// its digits.
    pub fn write(self, count: i64, out: &mut Vec<u8>) {
        out.push(b'"');
        if self.print(count, out).is_none() {
            out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        }
        out.push(b'"');
    }

    fn print(self, count: i64, out: &mut Vec<u8>) -> Option<()> {
        let (digits, per_second) = (self.digits(), 10i64.pow(self.digits().into()));
        let (second, range) = match self {
            Self::Date => (count.checked_mul(DAY)?, SPELLED),
            Self::Time(_) => (count.div_euclid(per_second), 0..DAY),
            _ => (count.div_euclid(per_second), SPELLED),
        };
        let nanos = count.rem_euclid(per_second) * 10i64.pow(9 - u32::from(digits));
        let (second, nanos) = (range.contains(&second).then_some(second)?, nanos as i32);
        let civil = match Timestamp::new(second, nanos) {
            Ok(instant) => Offset::UTC.to_datetime(instant),
            // jiff's instants end before 9999-12-31, which many databases use for "never".
            Err(_) => EPOCH.checked_add(SignedDuration::new(second, nanos)).ok()?,
        };
        let printer = DateTimePrinter::new().precision(Some(digits));
        let printed = match self {
            Self::Date => printer.print_date(&civil.date(), &mut *out),
            Self::Time(_) => printer.print_time(&civil.time(), &mut *out),
            _ => printer.print_datetime(&civil, &mut *out),
        };
        if let Self::Timestamp(_) = self {
            out.push(b'Z');
        }
        printed.ok()
    }

    pub fn parse(self, text: &[u8]) -> Result<i64> {
        let parser = DateTimeParser::new();
        // jiff would drop a time from a date, and an offset from a local time.
        let has_offset = |from| (text.iter().skip(from)).any(|byte| b"+-[".contains(byte));
        let since: Option<SignedDuration> = match self {
            Self::Date if text.len() == "2027-01-31".len() => {
                (parser.parse_date(text).ok()).map(|date| date.duration_since(EPOCH.date()))
            }
            Self::Time(_) if !has_offset(0) => {
                (parser.parse_time(text).ok()).map(|time| time.duration_since(Time::MIN))
            }
            Self::Timestamp(_) => match parser.parse_timestamp(text) {
                Ok(instant) => Some(instant.as_duration()),
                Err(_) => past_the_last_instant(&parser, text),
            },
            Self::LocalTimestamp(_) if !has_offset("2027-01-31".len()) => {
                (parser.parse_datetime(text).ok()).map(|time| time.duration_since(EPOCH))
            }
            _ => None,
        };
        let expected = || Misfit::new(format!("expected {}, but found other text", self.example()));
        let since = since.ok_or_else(expected)?;
        if self == Self::Date {
            return Ok(since.as_secs() / DAY);
        }
        let digits = u32::from(self.digits());
        let unit = 10i32.pow(9 - digits);
        if since.subsec_nanos() % unit != 0 {
            return Err(Misfit::new(format!(
                "the type keeps only {digits} digits of a second; round the time"
            )));
        }
        let count = i128::from(since.as_secs()) * 10i128.pow(digits);
        i64::try_from(count + i128::from(since.subsec_nanos() / unit))
            .map_err(|_| Misfit::new("the time is outside its type's range"))
    }

    pub fn example(self) -> &'static str {
        match self {
            Self::Date => "a date such as \"2027-01-31\"",
            Self::Time(_) => "a time such as \"09:30:00\"",
            Self::Timestamp(_) => "a time such as \"2027-01-31T09:30:00Z\"",
            Self::LocalTimestamp(_) => "a time with no offset, such as \"2027-01-31T09:30:00\"",
        }
    }

    fn digits(self) -> u8 {
        match self {
            Self::Date => 0,
            Self::Time(digits) | Self::Timestamp(digits) | Self::LocalTimestamp(digits) => digits,
        }
    }
}

fn past_the_last_instant(parser: &DateTimeParser, text: &[u8]) -> Option<SignedDuration> {
    let pieces = parser.parse_pieces(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?);
    let offset = pieces.to_numeric_offset()?.duration_since(Offset::UTC);
    Some(local.duration_since(EPOCH) - offset)
}
