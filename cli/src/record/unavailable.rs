//! The kinds that were asked for by name and could not be had. Those that only came with the
//! default or with `all` are not worth a line in every summary.

use ringtrace_trace::{Category, Process};
use std::collections::BTreeMap;

pub(super) struct Unavailable {
    named: Vec<Category>,
    /// By name, the first reason that a process gave.
    reasons: BTreeMap<&'static str, String>,
}

impl Unavailable {
    /// `lists` are the values of `--trace`.
    pub(super) fn among(lists: &[String]) -> Self {
        let names = || lists.iter().flat_map(|list| list.split(',')).map(str::trim);
        let named =
            Category::all().iter().copied().filter(|it| names().any(|name| name == it.name));
        Self { named: named.collect(), reasons: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, process: &Process) {
        for (kind, reason) in process.unavailable() {
            for category in self.named.iter().filter(|category| category.kinds.contains(&kind)) {
                self.reasons.entry(category.name).or_insert_with(|| reason.into());
            }
        }
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.reasons.iter().map(|(name, reason)| format!("{name} could not be traced: {reason}"))
    }
}
