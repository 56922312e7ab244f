//! CSV: a file for each kind, with rocprofv3's columns first and ours after them.
//!
//! In rocprofv3's style, a table that it has gets only its columns, since scripts unpack whole rows.

mod agents;
pub(super) mod file;
mod stats;

use super::columns::{Cell, Column, DOMAIN};
use super::event::{Event, EventKind};
use super::rocprofv3::{Style, kinds};
use super::source::{self, Sink};
use super::staging::Staging;
use super::stats::Domains;
use super::tables::{TABLES, Table};
use crate::filter::{Selected, Selection};
use crate::overview::Overview;
use agents::AgentFile;
use anyhow::Result;
use file::{CsvFile, Optional, Text};
use std::path::PathBuf;

struct Folder<'a> {
    staging: &'a Staging,
    style: Option<&'a Style>,
    agents: AgentFile,
    /// In the order of [`TABLES`].
    files: Vec<Option<CsvFile>>,
    stats: Option<Domains>,
    /// That of the current process.
    span_ns: (u64, u64),
}

pub(super) fn write(selection: &Selection<'_>, staging: &Staging) -> Result<Overview> {
    let mut folder = Folder {
        staging,
        style: selection.style,
        agents: AgentFile::create(&path(staging, "agent_info")?)?,
        files: TABLES.iter().map(|_| None).collect(),
        stats: selection.style.is_none_or(|style| style.stats).then(Domains::default),
        span_ns: (0, 0),
    };
    let overview = source::read(selection, &mut folder)?;
    folder.finish()?;
    Ok(overview)
}

fn path(staging: &Staging, name: &str) -> Result<PathBuf> {
    staging.reserve(format!("{name}.csv"))
}

impl<'a> Folder<'a> {
    /// The style, if the table gets only rocprofv3's columns.
    fn exact_style(&self, table: &Table) -> Option<&'a Style> {
        self.style.filter(|_| !table.columns[0].is_empty())
    }

    fn open(&mut self, table: &Table) -> Result<&mut CsvFile> {
        let is_exact = self.exact_style(table).is_some();
        Ok(match &mut self.files[table.kind.index()] {
            Some(open) => open,
            unopened => {
                let path = path(self.staging, table.csv_file)?;
                unopened.insert(if is_exact {
                    CsvFile::bare(&path, table.columns[0].iter().map(|column| column.heading))?
                } else {
                    let headings: Vec<_> = table.csv_columns().map(|it| it.heading).collect();
                    CsvFile::create(&path, &headings.join(","))?
                })
            }
        })
    }

    fn finish(self) -> Result<()> {
        self.files.into_iter().flatten().try_for_each(CsvFile::finish)?;
        if let Some(domains) = &self.stats {
            let is_exact = self.style.is_some();
            for (table, stats) in domains.iter() {
                let rows = stats.by_name.iter().map(|(name, figures)| (name.as_str(), figures));
                let name = table.stats_file.unwrap_or_default();
                stats::write(&path(self.staging, name)?, rows.collect(), is_exact)?;
            }
            let rows = domains.iter().map(|(table, stats)| (table.domain, &stats.all));
            stats::write(&path(self.staging, "domain_stats")?, rows.collect(), is_exact)?;
        }
        self.agents.finish()
    }
}

impl Sink for Folder<'_> {
    fn begin(&mut self, selected: &Selected<'_>) -> Result<()> {
        self.agents.add(&selected.process)?;
        self.span_ns = source::span_ns(selected);
        if self.style.is_some() {
            return Ok(());
        }
        // A kind that was traced has its file, even if nothing happened.
        let info = selected.process.info();
        let traced = |table: &&Table| info.traced.split(',').any(|name| name == table.name);
        TABLES.iter().filter(traced).try_for_each(|table| self.open(table).map(drop))
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        if self.style.is_some() && event.kind == EventKind::CodeObject {
            return Ok(());
        }
        if let Some(stats) = &mut self.stats {
            stats.count(event);
        }
        let (table, info) = (event.kind.table(), event.process);
        if let Some(style) = self.exact_style(table) {
            let (start_ns, end_ns) = event.times_within(self.span_ns);
            let event = Event { start_ns: Some(start_ns), end_ns: Some(end_ns), ..*event };
            let file = self.open(table)?;
            file.cells(table.columns[0].iter().map(|column| exact_cell(column, &event, style)))?;
            return file.bare_row(&[]);
        }
        let file = self.open(table)?;
        file.cells(table.csv_columns().map(|column| column.get(event)))?;
        file.bare_row(&[&Text(&info.host), &Optional(info.rank), &u8::from(event.simulated)])
    }
}

fn exact_cell<'a>(column: &Column, event: &Event<'a>, style: &Style) -> Cell<'a> {
    if column.heading == DOMAIN.heading || column.heading == "Domain" {
        return Cell::Text(kinds::of(event).0.into());
    }
    let cell = column.get(event);
    let Cell::Agent(node) = cell else { return cell };
    let agent = [event.agent, event.source].into_iter().flatten().find(|it| it.node == node);
    agent.map_or(cell, |agent| Cell::Text(style.agent_label(agent, ' ').into()))
}
