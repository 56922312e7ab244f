//! Names and numbers as people read them.

use ringtrace_demangle::Spelling;
use std::collections::BTreeSet;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// A kernel's whole name as its source has it, or the symbol if that is no C++ one.
pub fn demangled(symbol: &str) -> String {
    Spelling::Whole.of(symbol)
}

/// The same without the return type and the parameters.
pub fn demangled_briefly(symbol: &str) -> String {
    Spelling::Brief.of(symbol)
}

/// `text` with whatever would steer a terminal spelt out.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// Indented JSON with sorted keys, in which the same is spelt out. JSON itself asks that of only a
/// few characters.
pub fn json(value: &impl serde::Serialize) -> String {
    let value = serde_json::to_value(value).expect("every key is a string");
    let mut safe = String::new();
    for c in format!("{value:#}").chars() {
        if c != '\n' && steers(c) { safe += &format!("\\u{:04x}", c as u32) } else { safe.push(c) }
    }
    safe
}

fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` in at most `columns` columns of a terminal, with its middle left out if need be.
pub fn shortened(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let fitting = |columns: usize| {
        let mut used = 0;
        move |c: &char| {
            used += c.width().unwrap_or(0).max(1);
            used <= columns
        }
    };
    let left = columns.saturating_sub(1);
    let head = text.chars().take_while(fitting(left - left / 3));
    let tail: Vec<char> = text.chars().rev().take_while(fitting(left / 3)).collect();
    head.chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// Such as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Such as `1 kernel` or `2,000 kernels`.
pub fn counted(number: u64, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { plural })
}

/// Such as `0,1,3-7`, or `0,8,16,24,…` if there are many runs.
pub fn runs_of(numbers: &BTreeSet<u32>) -> String {
    const MAX_RUNS: usize = 4;
    let numbers: Vec<_> = numbers.iter().copied().collect();
    let runs = numbers.chunk_by(|a, b| b - a == 1).enumerate().take(MAX_RUNS + 1);
    let texts = runs.map(|(index, run)| match run {
        _ if index == MAX_RUNS => "…".into(),
        [first, second] => format!("{first},{second}"),
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    texts.collect::<Vec<String>>().join(",")
}

/// Such as `rank 2` or `ranks 0,1,3-7`.
pub fn ranks_in_words(ranks: &BTreeSet<u32>) -> String {
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, runs_of(ranks))
}

/// Such as `12.3 µs`.
pub fn duration(ns: u64) -> String {
    scaled(ns, ["ns", "µs", "ms", "s"])
}

/// A time since the trace's start, such as `12.345s`, as `--from` and `--to` take it.
pub fn moment(ns: u64) -> String {
    format!("{}.{:03}s", ns / 1_000_000_000, ns / 1_000_000 % 1000)
}

/// Such as `12.3%`, for a share from 0 to 1.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Such as `4.56 MB`.
pub fn size(bytes: u64) -> String {
    scaled(bytes, ["B", "kB", "MB", "GB"])
}

/// To three figures, in the largest unit that it fills.
fn scaled(amount: u64, units: [&str; 4]) -> String {
    let mut value = amount as f64;
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(escaped("a\x1b[2J\n\u{9b}\u{202e}é\""), "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é\"");
    }

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(shortened("abcdefghijklmnop", 10), "abcdef…nop");
        assert_eq!(shortened("一二三四五六", 7), "一二…六");
        assert_eq!(shortened("fits", 4), "fits");
    }

    #[test]
    fn ranks_are_given_as_runs() {
        assert_eq!(runs_of(&[0, 1, 3, 4, 5, 8].into()), "0,1,3-5,8");
        assert_eq!(runs_of(&[0, 2, 4, 6, 8, 10].into()), "0,2,4,6,…");
    }

    #[test]
    fn amounts_have_three_figures() {
        let shown = [0, 999, 1000, 9996, 999_600, 4_000_000_000_000].map(duration);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "4000 s"]);
        assert_eq!(counted(1_002_003, "process"), "1,002,003 processes");
    }
}
