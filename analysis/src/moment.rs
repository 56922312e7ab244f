//! Moments as people give and read them: since a trace's start, or by the wall clock.

use chrono::{DateTime, Days, Local, NaiveDateTime, NaiveTime, TimeZone};
use std::fmt;

/// A value of `--from` or `--to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Nanoseconds after the trace's start.
    Elapsed(u64),
    /// Nanoseconds of `CLOCK_REALTIME`.
    Unix(i64),
    /// A local time, on whichever day brings it nearest to the trace.
    TimeOfDay(NaiveTime),
}

impl Moment {
    /// Reads `14:03:07.25`, `2026-03-01 14:03:07,250`, RFC 3339 or `@1772373787.25`.
    pub fn parse_wall_clock(text: &str) -> Option<Self> {
        // Python's logging has a comma before the milliseconds.
        let text = text.trim().replace(',', ".").replacen('T', " ", 1);
        if text.starts_with('@') {
            return unix(DateTime::parse_from_str(&text, "@%s%.f").ok()?);
        }
        for format in ["%H:%M:%S%.f", "%H:%M"] {
            if let Ok(time) = NaiveTime::parse_from_str(&text, format) {
                return Some(Self::TimeOfDay(time));
            }
            if let Ok(local) = NaiveDateTime::parse_from_str(&text, &format!("%F {format}")) {
                return unix(Local.from_local_datetime(&local).earliest()?);
            }
        }
        unix(DateTime::parse_from_str(&text, "%F %T%.f %#z").ok()?)
    }

    /// Its distance from the start of a trace, which may be negative. The trace's start is
    /// `start_unix_ns`, and `middle_ns` later is the middle of what it still holds.
    pub(crate) fn since_start(self, start_unix_ns: Option<i64>, middle_ns: u64) -> Option<i128> {
        let unix_ns = match self {
            Self::Elapsed(ns) => return Some(ns.into()),
            Self::Unix(ns) => ns,
            Self::TimeOfDay(time) => {
                let middle_ns = start_unix_ns?.checked_add_unsigned(middle_ns)?;
                let day = Local.timestamp_nanos(middle_ns).date_naive();
                let days = [day - Days::new(1), day, day + Days::new(1)].into_iter();
                let moments =
                    days.filter_map(|day| day.and_time(time).and_local_timezone(Local).earliest());
                let moments = moments.filter_map(|moment| moment.timestamp_nanos_opt());
                moments.min_by_key(|ns| ns.abs_diff(middle_ns))?
            }
        };
        Some(i128::from(unix_ns) - i128::from(start_unix_ns?))
    }
}

fn unix(time: DateTime<impl TimeZone>) -> Option<Moment> {
    time.timestamp_nanos_opt().map(Moment::Unix)
}

/// One spelling for each value.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Elapsed(ns) => write!(f, "{ns}ns"),
            Self::Unix(ns) => {
                write!(f, "{}", DateTime::from_timestamp_nanos(ns).format("%FT%T%.fZ"))
            }
            Self::TimeOfDay(time) => write!(f, "{time}"),
        }
    }
}

/// Such as `2026-03-01 14:03:07.250 +01:00`, in local time. `--from` and `--to` take it.
pub fn wall_clock(unix_ns: i64) -> String {
    Local.timestamp_nanos(unix_ns).format("%F %T%.3f %:z").to_string()
}

/// Such as `14:03:07.250`, in local time.
pub fn time_of_day(unix_ns: i64) -> String {
    Local.timestamp_nanos(unix_ns).format("%T%.3f").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_logs_and_the_report_have_them() {
        let ns = 1_772_373_787_250_000_000;
        for text in [
            "2026-03-01T14:03:07.25Z",
            "2026-03-01 15:03:07,250+01:00",
            "2026-03-01 09:03:07.250 -0500",
            "@1772373787.25",
            &wall_clock(ns),
        ] {
            assert_eq!(Moment::parse_wall_clock(text), Some(Moment::Unix(ns)), "{text}");
        }
        let time = Moment::parse_wall_clock(&time_of_day(ns)).unwrap();
        for hours in [-11, 0, 11] {
            let later_ns = hours * 3_600_000_000_000;
            assert_eq!(time.since_start(Some(ns - later_ns), 0), Some(later_ns.into()));
        }
        assert_eq!(["25:00", "5x", "@", ""].map(Moment::parse_wall_clock), [None; 4]);
    }
}
