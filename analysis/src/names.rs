//! The names that a trace has, kept so that an error can offer those nearest to an unknown one.

use crate::text::shortened;
use std::collections::BTreeSet;

const MAX_NAMES: usize = 10_000;
const MAX_COLUMNS: usize = 100;
const OFFERED: usize = 5;

/// The first 10,000 different names.
#[derive(Default)]
pub(crate) struct KnownNames(BTreeSet<String>);

impl KnownNames {
    pub(crate) fn add(&mut self, name: &str) {
        if self.0.len() < MAX_NAMES && !self.0.contains(name) {
            self.0.insert(shortened(name, MAX_COLUMNS));
        }
    }

    /// Such as `no range is called "stpe": the nearest are "step", "stop"`.
    pub(crate) fn not_found(&self, what: &str, name: &str) -> String {
        let wanted = shortened(name, MAX_COLUMNS).to_lowercase();
        let likeness = |known: &str| {
            let known = known.to_lowercase();
            let bonus = if known.contains(&wanted) { 1.0 } else { 0.0 };
            bonus + strsim::normalized_damerau_levenshtein(&known, &wanted)
        };
        let mut ranked: Vec<_> = self.0.iter().map(|known| (likeness(known), known)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let nearest: Vec<_> =
            ranked.iter().take(OFFERED).map(|it| format!("\"{}\"", it.1)).collect();
        let offer = match &nearest[..] {
            [] => "the trace has none; mark the program's steps with roctxRangePush".into(),
            [only] => format!("the nearest is {only}"),
            _ => format!("the nearest are {}", nearest.join(", ")),
        };
        format!("no {what} is called \"{name}\": {offer}")
    }
}
