//! Tables and sentences that fit the terminal. All text passes through [`escaped`] here.

use crate::text::{escaped, shortened};
use anstyle::AnsiColor;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use unicode_width::UnicodeWidthStr;

/// The width of output that goes to a pipe or a file, unless `COLUMNS` gives one.
const USUAL_COLUMNS: usize = 120;

/// A name keeps this many columns, however narrow the terminal.
const MIN_NAME_COLUMNS: usize = 18;

#[derive(Clone, Copy)]
pub(crate) enum Style {
    Plain,
    Bold,
    Dim,
    Red,
    Green,
    Yellow,
    Cyan,
}

impl From<Style> for anstyle::Style {
    fn from(style: Style) -> Self {
        match style {
            Style::Plain => Self::new(),
            Style::Bold => Self::new().bold(),
            Style::Dim => Self::new().dimmed(),
            Style::Red => AnsiColor::Red.on_default(),
            Style::Green => AnsiColor::Green.on_default(),
            Style::Yellow => AnsiColor::Yellow.on_default(),
            Style::Cyan => AnsiColor::Cyan.on_default(),
        }
    }
}

pub(crate) struct Terminal {
    pub(crate) columns: usize,
    colour: bool,
    /// Names are not shortened, and lines may be of any length.
    pub(crate) full_names: bool,
    /// Sentences are broken into lines. In a pipe they stay whole, for `grep`.
    wraps: bool,
}

impl Terminal {
    pub(crate) fn of(stream: &(impl IsTerminal + AsFd), full_names: bool) -> Self {
        let measured = terminal_size::terminal_size_of(stream).map(|(width, _)| width.0);
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let asked = variable("COLUMNS").and_then(|columns| columns.parse::<u16>().ok());
        let columns = asked.into_iter().chain(measured).find(|columns| *columns != 0);
        let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || variable("TERM").is_some_and(|term| term == "dumb");
        Self {
            columns: columns.map_or(USUAL_COLUMNS, usize::from),
            colour: stream.is_terminal() && !plain,
            full_names,
            wraps: stream.is_terminal(),
        }
    }

    pub(crate) fn paint(&self, style: Style, text: &str) -> String {
        self.paint_escaped(style, &escaped(text))
    }

    /// A name within a sentence.
    pub(crate) fn name(&self, name: &str, columns: usize) -> String {
        if self.full_names { escaped(name) } else { shortened(&escaped(name), columns) }
    }

    /// `label` and then `text`, which goes on below it if it is too long for the terminal.
    pub(crate) fn write_sentence(
        &self,
        out: &mut dyn io::Write,
        (style, label): (Style, &str),
        text: &str,
    ) -> io::Result<()> {
        write!(out, "{}", self.paint(style, label))?;
        let mut column = label.width();
        for word in escaped(text).split(' ') {
            if self.wraps && column > label.width() && column + 1 + word.width() > self.columns {
                column = label.width();
                write!(out, "\n{:column$}", "")?;
            }
            column += 1 + word.width();
            write!(out, " {word}")?;
        }
        writeln!(out)
    }

    fn paint_escaped(&self, style: Style, text: &str) -> String {
        let style = anstyle::Style::from(if self.colour { style } else { Style::Plain });
        format!("{style}{text}{style:#}")
    }
}

struct Column {
    /// The title, then a cell for each row.
    cells: Vec<String>,
    to_left: bool,
    style: Style,
    optional: bool,
}

impl Column {
    fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.width()).max().unwrap_or(0)
    }
}

/// A table of `rows`, built a column at a time. The first holds names, and gives way to the rest.
pub(crate) struct Table<'a, R> {
    rows: &'a [R],
    columns: Vec<Column>,
}

impl<'a, R> Table<'a, R> {
    pub(crate) fn new(rows: &'a [R], title: &str, name: impl Fn(&R) -> String) -> Self {
        Self { rows, columns: Vec::new() }.text(title, Style::Plain, name)
    }

    /// A column that is aligned to the right.
    pub(crate) fn figure(mut self, title: &str, cell: impl Fn(&R) -> String) -> Self {
        let cells = [title.into()].into_iter().chain(self.rows.iter().map(cell));
        let cells = cells.map(|cell| escaped(&cell)).collect();
        self.columns.push(Column { cells, to_left: false, style: Style::Plain, optional: false });
        self
    }

    /// One that is aligned to the left.
    pub(crate) fn text(self, title: &str, style: Style, cell: impl Fn(&R) -> String) -> Self {
        self.figure(title, cell).with_last(|column| {
            column.to_left = true;
            column.style = style;
        })
    }

    /// The column just added is left out if the terminal is too narrow for it.
    pub(crate) fn if_room(self) -> Self {
        self.with_last(|column| column.optional = true)
    }

    /// The width of a further column that would leave the names the least that they need.
    pub(crate) fn spare_columns(&self, terminal: &Terminal) -> usize {
        terminal.columns.saturating_sub(self.min_width() + 2)
    }

    /// A column whose cells are all empty is left out.
    pub(crate) fn write(mut self, terminal: &Terminal, out: &mut dyn io::Write) -> io::Result<()> {
        let mut is_first = true;
        self.columns.retain(|it| {
            std::mem::take(&mut is_first) || it.cells[1..].iter().any(|c| !c.is_empty())
        });
        while self.min_width() > terminal.columns
            && let Some(last) = self.columns.iter().rposition(|column| column.optional)
        {
            self.columns.remove(last);
        }
        let mut widths: Vec<_> = self.columns.iter().map(Column::width).collect();
        let columns = terminal.columns.saturating_sub(self.figures_width()).max(MIN_NAME_COLUMNS);
        widths[0] = widths[0].min(columns);
        for row in 0..=self.rows.len() {
            let mut line = String::new();
            for (index, (column, &width)) in self.columns.iter().zip(&widths).enumerate() {
                let mut cell = shortened(&column.cells[row], width);
                if index == 0 && terminal.full_names && cell != column.cells[row] {
                    // Its figures go below it, so that they stay in line.
                    writeln!(out, "{}", column.cells[row])?;
                    cell.clear();
                }
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                let cell = terminal
                    .paint_escaped(if row == 0 { Style::Bold } else { column.style }, &cell);
                let (before, after) =
                    if column.to_left { ("", &*padding) } else { (&*padding, "") };
                line.extend([before, &cell, after, "  "]);
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn with_last(mut self, change: impl FnOnce(&mut Column)) -> Self {
        if let Some(last) = self.columns.last_mut() {
            change(last);
        }
        self
    }

    fn figures_width(&self) -> usize {
        let shown =
            self.columns[1..].iter().filter(|it| it.cells[1..].iter().any(|c| !c.is_empty()));
        shown.map(|column| column.width() + 2).sum()
    }

    fn min_width(&self) -> usize {
        self.columns[0].width().min(MIN_NAME_COLUMNS) + self.figures_width()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(columns: usize, full_names: bool) -> String {
        let terminal = Terminal { columns, colour: false, full_names, wraps: true };
        let mut out = Vec::new();
        Table::new(&[("short", 1500), ("a\x1b[2J_name_that_is_too_long", 1)], "Name", |row| {
            row.0.into()
        })
        .figure("Calls", |row| row.1.to_string())
        .figure("Empty", |_| String::new())
        .text("Extra", Style::Plain, |_| "more".into())
        .if_room()
        .write(&terminal, &mut out)
        .unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_table_fits_the_terminal_and_carries_no_control_characters() {
        let expected = "\
Name                  Calls  Extra
short                  1500  more
a\\u{1b}[2J_na…o_long      1  more
";
        assert_eq!(table(34, false), expected);
        assert!(table(27, false).starts_with("Name                  Calls\n"));
        assert!(
            table(34, true).ends_with(
                "a\\u{1b}[2J_name_that_is_too_long\n                          1  more\n"
            )
        );
    }

    #[test]
    fn a_long_sentence_goes_on_below_its_label() {
        let terminal = Terminal { columns: 16, colour: false, full_names: false, wraps: true };
        let mut out = Vec::new();
        terminal.write_sentence(&mut out, (Style::Bold, "note:"), "one two three\nfour").unwrap();
        assert_eq!(out, b"note: one two\n      three\\nfour\n");
    }
}
