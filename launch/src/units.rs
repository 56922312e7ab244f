//! Durations and sizes as people type them, in flags and in variables alike.

use std::time::Duration;

/// The least that `--max-size` may be.
const MIN_QUOTA_BYTES: u64 = 1_000_000;

/// A number that may have a fraction, times its unit. Letter case does not matter.
fn amount(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, unit) = units.iter().find(|unit| unit.0.eq_ignore_ascii_case(&text[number.len()..]))?;
    let amount = number.trim_end().parse::<f64>().ok()? * *unit as f64;
    (0.0..1e18).contains(&amount).then_some(amount.round() as u64)
}

/// Such as `500ms`, `2s`, `1.5m` or `1h`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const S: u64 = 1_000_000_000;
    let units =
        [("ms", S / 1000), ("", S), ("s", S), ("m", 60 * S), ("min", 60 * S), ("h", 3600 * S)];
    amount(text, &[&units[..], &[("ns", 1), ("us", 1000), ("µs", 1000)]].concat())
        .map(Duration::from_nanos)
        .ok_or("give a time such as 500ms, 2s, 1.5m or 1h".into())
}

/// Such as `500M`, `2GB` or `64MiB`. A bare number is bytes.
pub fn parse_max_size(text: &str) -> Result<u64, String> {
    let decimal =
        [("", 0), ("B", 0), ("K", 1), ("KB", 1), ("M", 2), ("MB", 2), ("G", 3), ("GB", 3)];
    let mut units = decimal.map(|(name, power)| (name, 1000u64.pow(power))).to_vec();
    units.extend([("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)]);
    let bytes = amount(text, &units).filter(|&bytes| bytes >= MIN_QUOTA_BYTES);
    bytes.ok_or("give a size of at least 1M, such as 500M, 2G or 64MiB".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_take_their_units() {
        let ms = |text| parse_duration(text).map(|time| time.as_millis()).ok();
        assert_eq!(
            ["2", "0.25s", "30 ms", "1.5m", "0"].map(ms),
            [2000, 250, 30, 90_000, 0].map(Some)
        );
        assert_eq!(["", "s", "-1s", "2x", "inf", "nan", "1e30", "2é"].map(ms), [None; 8]);
        let bytes = |text| parse_max_size(text).ok();
        assert_eq!(["1M", "2gb", "1MiB"].map(bytes), [1_000_000, 2_000_000_000, 1 << 20].map(Some));
        assert_eq!(["100", "999K", "M"].map(bytes), [None; 3]);
    }
}
