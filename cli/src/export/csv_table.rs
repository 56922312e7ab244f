//! One CSV file, which gets its name only once it is whole.

use anyhow::{Context, Result, ensure};
use ringtrace_trace::Process;
use std::fmt::{Display, Write};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// The columns that end every table.
const PROCESS_COLUMNS: &str = "Host,Rank,Simulated";

pub(super) struct Table {
    path: PathBuf,
    writer: csv::Writer<NamedTempFile>,
    pub(super) rows: u64,
    cell: String,
}

/// Someone's text, which a spreadsheet must not take for a formula.
pub(super) struct Text<'a>(pub(super) &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let runs = self.0.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']);
        write!(f, "{}{}", if runs { "'" } else { "" }, self.0)
    }
}

/// An empty cell for `None`.
pub(super) struct Optional<T>(pub(super) Option<T>);

impl<T: Display> Display for Optional<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.as_ref().map_or(Ok(()), |value| value.fmt(f))
    }
}

impl Table {
    pub(super) fn create(folder: &Path, name: &str, columns: &str) -> Result<Self> {
        let path = folder.join(format!("{name}.csv"));
        let shown = path.display();
        ensure!(
            path.symlink_metadata().is_err(),
            "{shown} exists: delete it, or choose another -o"
        );
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
            .with_context(|| format!("cannot write {shown}"))?;
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .buffer_capacity(64 << 10)
            .from_writer(file);
        writer.write_record(columns.split(',').chain(PROCESS_COLUMNS.split(',')))?;
        Ok(Self { path, writer, rows: 0, cell: String::new() })
    }

    pub(super) fn row(&mut self, process: &Process, cells: &[&dyn Display]) -> Result<()> {
        let (info, simulated) = (process.info(), u8::from(process.is_simulated()));
        let last: [&dyn Display; 3] = [&Text(&info.host), &Optional(info.rank), &simulated];
        let mut write = || -> Result<()> {
            for cell in cells.iter().chain(&last) {
                self.cell.clear();
                write!(self.cell, "{cell}")?;
                self.writer.write_field(&self.cell)?;
            }
            Ok(self.writer.write_record(None::<&[u8]>)?)
        };
        self.rows += 1;
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.writer.flush().with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub(super) fn publish(self) -> Result<()> {
        let file = self.writer.into_inner().map_err(csv::IntoInnerError::into_error)?;
        let named = file.persist_noclobber(&self.path);
        named.map(drop).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::Text;

    #[test]
    fn text_that_a_spreadsheet_would_run_gets_an_apostrophe() {
        let cells = ["=1+1", " @x", "-x", "a=b"].map(|text| Text(text).to_string());
        assert_eq!(cells, ["'=1+1", "' @x", "'-x", "a=b"]);
    }
}
