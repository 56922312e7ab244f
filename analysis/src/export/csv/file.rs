//! One CSV file.

use crate::export::columns::Cell;
use anyhow::Result;
use ringtrace_trace::Process;
use std::fmt::{self, Display, Write};
use std::fs::File;
use std::path::Path;

/// The columns that end every file whose rows are of one process each.
const PROCESS_COLUMNS: [&str; 3] = ["Host", "Rank", "Simulated"];

/// Someone's text, which a spreadsheet must not take for a formula.
pub(in crate::export) struct Text<'a>(pub(in crate::export) &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
        if self.0.starts_with(['\t', '\r']) || self.0.trim_start().starts_with(signs) {
            f.write_char('\'')?;
        }
        f.write_str(self.0)
    }
}

/// An empty cell for `None`.
pub(in crate::export) struct Optional<T>(pub(in crate::export) Option<T>);

impl<T: Display> Display for Optional<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |value| value.fmt(f))
    }
}

impl Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Unsigned(number) => number.fmt(f),
            Self::Signed(number) => number.fmt(f),
            Self::Real(number) => number.fmt(f),
            Self::Text(text) => Text(text).fmt(f),
            Self::Agent(node) => write!(f, "Agent {node}"),
            Self::Address(address) => write!(f, "{address:#018x}"),
        }
    }
}

pub(in crate::export) struct CsvFile {
    writer: csv::Writer<File>,
    cell: String,
}

impl CsvFile {
    /// For [`CsvFile::row`]. `headings` are separated by commas.
    pub(in crate::export) fn create(path: &Path, headings: &str) -> Result<Self> {
        Self::bare(path, headings.split(',').chain(PROCESS_COLUMNS))
    }

    /// For [`CsvFile::bare_row`].
    pub(super) fn bare<'a>(path: &Path, headings: impl Iterator<Item = &'a str>) -> Result<Self> {
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .buffer_capacity(64 << 10)
            .from_writer(File::create_new(path)?);
        writer.write_record(headings)?;
        Ok(Self { writer, cell: String::new() })
    }

    /// The cells, then the process's host and rank and whether it was simulated.
    pub(in crate::export) fn row(
        &mut self,
        process: &Process,
        cells: impl IntoIterator<Item = impl Display>,
    ) -> Result<()> {
        let info = process.info();
        self.cells(cells)?;
        self.bare_row(&[&Text(&info.host), &Optional(info.rank), &u8::from(process.is_simulated())])
    }

    /// Ends a row with these cells.
    pub(super) fn bare_row(&mut self, cells: &[&dyn Display]) -> Result<()> {
        self.cells(cells)?;
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    pub(super) fn cells(&mut self, cells: impl IntoIterator<Item = impl Display>) -> Result<()> {
        for cell in cells {
            self.cell.clear();
            write!(self.cell, "{cell}")?;
            self.writer.write_field(&self.cell)?;
        }
        Ok(())
    }

    pub(in crate::export) fn finish(mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn text_that_a_spreadsheet_would_run_gets_an_apostrophe() {
        for text in ["=1+1", " @x", "-x", "+1", "\n=x", "\tx", "\rx", "＝1"] {
            assert_eq!(Text(text).to_string(), format!("'{text}"));
        }
        assert_eq!(Text("a=b").to_string(), "a=b");
    }
}
