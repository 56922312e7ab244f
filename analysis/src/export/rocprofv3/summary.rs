//! rocprofv3's summary: tables of the durations of each name, as text.

use crate::export::event::Event;
use crate::export::source::{self, Sink};
use crate::export::stats::{Domains, Figures, Stats};
use crate::filter::{Selected, Selection};
use crate::text::escaped;
use anyhow::Result;
use regex_lite::Regex;
use std::cmp::Reverse;

/// Which tables a summary has.
pub struct Summary {
    /// One for each domain.
    pub per_domain: bool,
    /// One for each of these, with the domains whose whole name matches it.
    pub groups: Vec<Regex>,
    /// One of all domains.
    pub overall: bool,
    /// That of the durations.
    pub unit: Unit,
    /// The name of its file, without the prefix and `.txt`.
    pub file: Option<String>,
}

/// A unit of time.
#[derive(Clone, Copy)]
pub struct Unit {
    /// Such as `usec`.
    pub name: &'static str,
    /// Its length.
    pub ns: u64,
}

impl Sink for Domains {
    fn begin(&mut self, _: &Selected<'_>) -> Result<()> {
        Ok(())
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        self.count(event);
        Ok(())
    }
}

impl Summary {
    pub(super) fn text(&self, selection: &Selection<'_>) -> Result<String> {
        let mut domains = Domains::default();
        source::read(selection, &mut domains)?;
        let all: Vec<_> = domains.iter().map(|(table, stats)| (table.domain, stats)).collect();
        let mut groups = Vec::new();
        if self.per_domain {
            groups.extend(all.iter().map(|&domain| vec![domain]));
        }
        for pattern in &self.groups {
            groups.push(all.iter().copied().filter(|(name, _)| pattern.is_match(name)).collect());
        }
        let mut text = String::new();
        for group in &groups {
            let names: Vec<_> = group.iter().map(|(name, _)| *name).collect();
            self.add_table(&mut text, &format!("{} SUMMARY", names.join(" + ")), group);
        }
        if self.overall {
            self.add_table(&mut text, "SUMMARY", &all);
        }
        Ok(text)
    }

    /// Adds nothing if the table would have no rows.
    fn add_table(&self, text: &mut String, title: &str, domains: &[(&str, &Stats)]) {
        let mut named = Vec::new();
        for &(domain, stats) in domains {
            named.extend(stats.by_name.iter().map(|(name, figures)| (name, domain, figures)));
        }
        if named.is_empty() {
            return;
        }
        named.sort_unstable_by_key(|&(name, _, figures)| (Reverse(figures.total_ns), name));
        let all_ns: f64 = named.iter().map(|(.., figures)| figures.total_ns as f64).sum();
        let rows = || named.iter().map(|&(name, domain, it)| self.row(name, domain, it, all_ns));

        let mut widths = [40, 12, 15, 15, 15, 13, 15, 15, 15];
        for row in rows() {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().clamp(*width, MAX_PADDED);
            }
        }
        let indent = if self.file.is_some() { "" } else { "    " };
        let line = |cell: &dyn Fn(usize, usize) -> String| {
            let cells = widths.iter().enumerate().map(|(column, &width)| cell(column, width));
            format!("{indent}|{}|\n", cells.collect::<Vec<_>>().join("|"))
        };
        let headings = self.headings();
        *text += &format!("\n{indent}ROCPROFV3 {title}:\n\n");
        *text += &line(&|column, width| format!(" {:^width$} ", headings[column]));
        *text += &line(&|_, width| "-".repeat(width + 2));
        for row in rows() {
            *text += &line(&|column, width| match column {
                0 | 1 => format!(" {:<width$} ", row[column]),
                _ => format!(" {:>width$} ", row[column]),
            });
        }
        text.push('\n');
    }

    fn headings(&self) -> [String; 9] {
        let timed = |what: &str| format!("{what} ({})", self.unit.name);
        [
            "NAME".into(),
            "DOMAIN".into(),
            "CALLS".into(),
            timed("DURATION"),
            timed("AVERAGE"),
            "PERCENT (INC)".into(),
            timed("MIN"),
            timed("MAX"),
            "STDDEV".into(),
        ]
    }

    fn row(&self, name: &str, domain: &str, it: &Figures, all_ns: f64) -> [String; 9] {
        let scaled = |ns: f64| ns / self.unit.ns as f64;
        let (min_ns, max_ns) = it.extremes_ns.unwrap_or_default();
        [
            escaped(name),
            domain.into(),
            it.calls.to_string(),
            scaled(it.total_ns as f64).to_string(),
            scientific(scaled(it.mean_ns())),
            format!("{:.6}", 100.0 * it.total_ns as f64 / all_ns.max(1.0)),
            scaled(min_ns as f64).to_string(),
            scaled(max_ns as f64).to_string(),
            scientific(scaled(it.deviation_ns())),
        ]
    }
}

/// A longer name overruns its column, so that one such name does not lengthen every row.
const MAX_PADDED: usize = 512;

/// As C's `%.3e`, such as `1.250e+03`.
fn scientific(number: f64) -> String {
    let text = format!("{number:.3e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse().unwrap_or(0))
}
