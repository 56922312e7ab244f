//! Choosing kernels by a regular expression, or by a name that was copied from a report.

use crate::Spelling;
use regex_lite::Regex;

/// What a report puts in the place of a long name's middle.
const ELLIPSIS: char = '…';

/// Parts of names that no regular expression allows, such as a lambda or a pointer to an array.
const ONLY_IN_NAMES: [&str; 11] = [
    "{lambda",
    "{unnamed",
    "{parm#",
    "{default arg#",
    "(*)",
    "(**",
    "(*&",
    "(*(",
    "(* ",
    " []",
    "operator[]",
];

/// A regular expression, or else a name that is none.
pub fn parse_pattern(text: &str) -> Result<Regex, regex_lite::Error> {
    let error = match Regex::new(text) {
        Ok(pattern) => return Ok(pattern),
        Err(error) => error,
    };
    if !looks_like_a_name(text) {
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

/// Anything else is more likely a mistyped pattern, which should be refused.
fn looks_like_a_name(text: &str) -> bool {
    // Such as `gemm<Tile{16, 8}>`.
    let has_value_argument = ["}>", "}, "].iter().any(|end| text.contains(end));
    has_value_argument
        || text.contains(ELLIPSIS)
        || ONLY_IN_NAMES.iter().any(|part| text.contains(part))
}

fn holds_text(name: &str, text: &str) -> bool {
    let mut rest = name;
    for part in text.split(ELLIPSIS) {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}
