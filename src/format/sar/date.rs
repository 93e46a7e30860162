//! Dates and times as sysstat prints them in any locale.

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Month, day, year
    Mdy,
    /// Day, month, year
    Dmy,
}

/// What the rest of a report shows of its locale.
#[derive(Clone, Copy, Default)]
pub struct Locale {
    pub order: Option<DateOrder>,
    pub has_twelve_hours: bool,
    pub has_decimal_comma: bool,
}

/// The date of a banner.
pub fn date(text: &str, locale: Locale) -> Result<Date> {
    let parts = text.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty());
    let numbers = parts.clone().map(|part| part.parse::<i16>().ok()).collect_tuple();
    let Some((Some(first), Some(second), Some(third))) = numbers else { bail!("{text} is no date") };
    let digits = parts.map(str::len).collect_vec();
    let order = match locale.order {
        _ if digits[0] == 4 => None,
        Some(order) => Some(order),
        None if first > 12 || text.contains('.') => Some(DateOrder::Dmy),
        None if second > 12 || first == second => Some(DateOrder::Mdy),
        None if locale.has_decimal_comma => Some(DateOrder::Dmy),
        // The United States' locale has a 12-hour clock, and the C locale a year of two digits.
        None if locale.has_twelve_hours || digits[2] == 2 => Some(DateOrder::Mdy),
        None => bail!("{text} may start with its month or its day; say which with --date-order mdy or dmy"),
    };
    let (year, month, day) = match order {
        None => (first, second, third),
        Some(DateOrder::Mdy) => (third, first, second),
        Some(DateOrder::Dmy) => (third, second, first),
    };
    let date =
        || Date::new(if year < 100 { 2000 + year } else { year }, month.try_into().ok()?, day.try_into().ok()?).ok();
    date().with_context(|| format!("{text} is no date"))
}

/// Takes the time of day from the start of a line. Gives its seconds, whether the clock has 12 hours, and the rest.
pub fn time_of_day(line: &str) -> Option<(i64, bool, &str)> {
    let (mut seconds, mut rest) = (0, line);
    for part in 0..3 {
        let (digits, after) = rest.split_at_checked(2)?;
        seconds = 60 * seconds
            + i64::from(digits.parse::<u8>().ok().filter(|&number| number <= if part == 0 { 23 } else { 60 })?);
        // East Asian locales follow each part with a character of its own.
        let mut marks = after.chars();
        let is_mark = |mark: char| !mark.is_ascii() || part < 2 && matches!(mark, ':' | '.');
        rest = if marks.next().is_some_and(is_mark) {
            marks.as_str().trim_start_matches(|c| c == ' ' && part < 2)
        } else {
            Some(after).filter(|_| part == 2)?
        };
    }
    let rest = rest.strip_prefix([' ', '\t'])?.trim_start();
    let (half, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
    Some(match half {
        "AM" | "am" => (seconds % 43_200, true, after),
        "PM" | "pm" => (seconds % 43_200 + 43_200, true, after),
        _ => (seconds, false, rest),
    })
}

/// Seconds since 1970. A time that is not marked as UTC is taken to be of this machine's zone. When the clocks go back,
/// an hour comes twice, and the first of the two moments is taken unless it is before `earlier`.
pub fn since_1970(time: DateTime, is_utc: bool, earlier: Option<i64>) -> Option<i64> {
    let moments = if is_utc { TimeZone::UTC } else { TimeZone::system() }.to_ambiguous_timestamp(time);
    let first = moments.compatible().ok()?.as_second();
    Some(if Some(first) >= earlier { first } else { moments.later().ok()?.as_second() })
}

/// The first moment with this time of day that is not before `earlier`, in seconds since 1970.
pub fn next_at(time_of_day: i64, earlier: i64, zone: &TimeZone) -> Option<i64> {
    let midnight = DateTime::from(zone.to_datetime(jiff::Timestamp::from_second(earlier).ok()?).date());
    let moments = [0, DAY].into_iter().filter_map(|days| {
        let time = midnight.checked_add(jiff::SignedDuration::from_secs(days + time_of_day)).ok()?;
        let moments = zone.to_ambiguous_timestamp(time);
        Some([moments.compatible().ok()?, moments.later().ok()?])
    });
    let next = moments.flatten().map(|moment| moment.as_second()).find(|moment| *moment >= earlier)?;
    // A step back of up to an hour is no midnight: the clocks went back in the report's zone, which is not this one.
    Some(if next - earlier >= DAY - HOUR { next - (DAY - HOUR) } else { next })
}

/// The first moment with this time of day on the day that starts at `midnight`.
pub fn on_day(time_of_day: i64, midnight: i64, zone: &TimeZone) -> Option<i64> {
    let day = DateTime::from(zone.to_datetime(jiff::Timestamp::from_second(midnight).ok()?).date());
    Some(zone.to_timestamp(day.checked_add(jiff::SignedDuration::from_secs(time_of_day)).ok()?).ok()?.as_second())
}
