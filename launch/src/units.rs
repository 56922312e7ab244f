//! Durations, sizes and switches as people type them, in flags and in variables alike.

use std::time::Duration;

/// The least that `--max-size` may be.
pub const MIN_QUOTA_BYTES: u64 = 1_000_000;

/// A number times its unit. It may have a fraction, or be hexadecimal. Letter case does not matter.
fn amount(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = if let Some(rest) = text.strip_prefix("0x") {
        let unit = rest.trim_start_matches(|next: char| next.is_ascii_hexdigit());
        (u32::from_str_radix(&rest[..rest.len() - unit.len()], 16).ok()?.into(), unit)
    } else {
        let digits = text.trim_end_matches(char::is_alphabetic);
        (digits.trim_end().parse::<f64>().ok()?, &text[digits.len()..])
    };
    let (_, factor) =
        units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim_start()))?;
    let amount = number * *factor as f64;
    (0.0..1e18).contains(&amount).then_some(amount.round() as u64)
}

/// A bare number is bytes. `K` and `KB` are `kilo` bytes, and `KiB` is always 1,024.
fn size(text: &str, kilo: u64) -> Option<u64> {
    let [mega, giga] = [kilo.pow(2), kilo.pow(3)];
    let short = [("", 1), ("K", kilo), ("M", mega), ("G", giga)];
    let long = [("B", 1), ("KB", kilo), ("MB", mega), ("GB", giga)];
    let binary = [("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];
    amount(text, &[&short[..], &long, &binary].concat())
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

/// A size on disk, such as `500M`, `2GB` or `64MiB`. `M` is a million bytes.
pub fn parse_max_size(text: &str) -> Result<u64, String> {
    let bytes = size(text, 1000).filter(|&bytes| bytes >= MIN_QUOTA_BYTES);
    bytes.ok_or("give a size of at least 1M, such as 500M, 2G or 64MiB".into())
}

/// A size in a GPU's memory, such as `96M` or `0x6000000`. `M` is 2²⁰ bytes.
pub fn parse_buffer_size(text: &str) -> Result<u64, String> {
    size(text, 1024).ok_or("give a size below 4G, such as 96M".into())
}

/// The bytes in a number of KiB that a ring or the spill buffer may have.
pub fn parse_kib(text: &str) -> Result<usize, String> {
    let kib = text.parse::<usize>().ok().filter(|kib| (8..=1 << 20).contains(kib));
    kib.map(|kib| kib << 10).ok_or("give a number from 8 to 1048576".into())
}

/// `0` or `1`.
pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text {
        "0" | "1" => Ok(text == "1"),
        _ => Err("choose 0 or 1".into()),
    }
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
        let buffer = |text| parse_buffer_size(text).ok();
        assert_eq!(
            ["96M", "96 mb", "96MiB", "0x6000000", "0x60M"].map(buffer),
            [Some(96 << 20); 5]
        );
        assert_eq!(["0x", "96T", "-1"].map(buffer), [None; 3]);
    }
}
