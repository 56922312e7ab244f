//! Sets of whole numbers as people type them, such as `0,4-7` or `[1, 3, [5-8]]`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// The numbers that a filter lets through. With no run, as by default, that is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NumberSet(pub Vec<RangeInclusive<u64>>);

impl NumberSet {
    /// Whether it lets this number through.
    pub fn admits(&self, number: u64) -> bool {
        self.0.is_empty() || self.0.iter().any(|run| run.contains(&number))
    }
}

impl FromStr for NumberSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let joined = text.split('-').map(str::trim).collect::<Vec<_>>().join("-");
        let parts = joined.split(|next: char| next.is_whitespace() || ",;[]".contains(next));
        let parse = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match [first, last].map(str::parse) {
                [Ok(first), Ok(last)] if first <= last => Ok(first..=last),
                _ => Err(format!("{part:?} is no number or rising run: give such as 1,4-7")),
            }
        };
        parts.filter(|part| !part.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for NumberSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.iter().map(|run| format!("{}-{}", run.start(), run.end()));
        f.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_brackets_and_separators_will_do() {
        for text in ["1,3-5", "[1, [3-5]]", " 1 3 - 5,", "[1],[3-5]"] {
            assert_eq!(text.parse(), Ok(NumberSet(vec![1..=1, 3..=5])), "{text}");
        }
        assert_eq!("[]".parse(), Ok(NumberSet::default()));
        for text in ["5-3", "1-", "-1", "1.5", "1:3", "a"] {
            assert!(text.parse::<NumberSet>().is_err(), "{text}");
        }
    }
}
