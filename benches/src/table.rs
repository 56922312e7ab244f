//! The table that a benchmark ends with.

use std::fmt;

/// What a figure should reach.
#[derive(Clone, Copy)]
pub enum Target {
    /// This or less.
    AtMost(f64),
    /// This or more.
    AtLeast(f64),
    /// It is shown only for comparison.
    None,
}

/// Figures and their targets. It prints as Markdown.
#[derive(Default)]
pub struct Table(Vec<[String; 4]>);

impl Table {
    /// Adds a row. `unit` says what `figure` is, and `detail` gives the measurements behind it.
    pub fn add(&mut self, path: &str, figure: f64, unit: &str, target: Target, detail: String) {
        let verdict = |met: bool| if met { "" } else { ": **missed**" };
        let target = match target {
            Target::AtMost(most) => format!("at most {most}{}", verdict(figure <= most)),
            Target::AtLeast(least) => format!("at least {least}{}", verdict(figure >= least)),
            Target::None => String::new(),
        };
        self.0.push([path.into(), format!("{figure:.2} {unit}"), target, detail]);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = ["Path", "Figure", "Target", "Measured"].map(String::from);
        let width = |column: usize| {
            self.0.iter().chain([&head]).map(|row| row[column].chars().count()).max().unwrap_or(0)
        };
        let widths = [0, 1, 2, 3].map(width);
        let rule = widths.map(|width| "-".repeat(width));
        for row in [&head, &rule].into_iter().chain(&self.0) {
            for (cell, width) in row.iter().zip(widths) {
                write!(out, "| {cell:width$} ")?;
            }
            writeln!(out, "|")?;
        }
        Ok(())
    }
}
