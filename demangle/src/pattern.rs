//! Choosing kernels by a regular expression, or by a name that was copied from a report.

use crate::Spelling;
use regex_lite::Regex;

/// What a report puts in the place of a long name's middle.
const ELLIPSIS: char = '…';

/// A regular expression, or a name with a lambda or an unnamed type, whose braces none allows.
pub fn parse_pattern(text: &str) -> Result<Regex, regex_lite::Error> {
    let error = match Regex::new(text) {
        Ok(pattern) => return Ok(pattern),
        Err(error) => error,
    };
    if !text.contains(ELLIPSIS) && !text.contains("{lambda") && !text.contains("{unnamed") {
        return Err(error);
    }
    let parts: Vec<_> = text.split(ELLIPSIS).map(regex_lite::escape).collect();
    Regex::new(&parts.join(".*"))
}

/// Whether the name holds a match of the pattern, or the pattern's own text. As a regular
/// expression, `f(int*)` would not match itself.
pub fn name_matches(pattern: &Regex, name: &str) -> bool {
    holds_text(name, pattern.as_str()) || pattern.is_match(name)
}

/// The same for a symbol, mangled or not.
pub fn symbol_matches(pattern: &Regex, symbol: &str) -> bool {
    pattern.is_match(symbol) || name_matches(pattern, &Spelling::Whole.of(symbol))
}

fn holds_text(name: &str, text: &str) -> bool {
    let mut rest = name;
    for part in text.split(ELLIPSIS) {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}
