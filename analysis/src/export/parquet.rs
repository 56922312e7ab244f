//! Parquet, in the folders `kind=…/host=…/pid=…` that DuckDB and Spark read as columns.

use super::columns::{Cell, Column, Type};
use super::event::Event;
use super::source::{self, Sink};
use super::staging::Staging;
use super::tables::{TABLES, Table};
use crate::filter::{Selected, Selection};
use crate::overview::Overview;
use anyhow::Result;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use ringtrace_trace::ProcessInfo;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::sync::Arc;

/// A row group is made in memory, and ends at about this size.
const GROUP_BYTES: usize = 12 << 20;
/// So is a file's footer, which grows with each group.
const GROUPS_PER_FILE: usize = 64;

struct DataSet<'a> {
    staging: &'a Staging,
    /// Those of the current process, in the order of [`TABLES`].
    partitions: Vec<Option<Partition>>,
}

pub(super) fn write(selection: &Selection<'_>, staging: &Staging) -> Result<Overview> {
    let partitions = TABLES.iter().map(|_| None).collect();
    source::read(selection, &mut DataSet { staging, partitions })
}

impl Sink for DataSet<'_> {
    fn begin(&mut self, _: &Selected<'_>) -> Result<()> {
        Ok(())
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        let partition = self.partitions[event.kind.index()]
            .get_or_insert_with(|| Partition::new(event.kind.table(), event.process));
        for values in &mut partition.columns {
            partition.bytes += values.push(values.column.get(event));
        }
        if partition.bytes >= GROUP_BYTES { partition.write_group(self.staging) } else { Ok(()) }
    }

    fn end(&mut self, _: &Selected<'_>) -> Result<()> {
        for mut partition in self.partitions.iter_mut().filter_map(Option::take) {
            if partition.bytes != 0 {
                partition.write_group(self.staging)?;
            }
            partition.close_file()?;
        }
        Ok(())
    }
}

/// One kind of one process.
struct Partition {
    /// The files' path up to their number. The process's id keeps it apart from any other trace's.
    stem: String,
    files: u32,
    file: Option<SerializedFileWriter<File>>,
    columns: Vec<Values>,
    bytes: usize,
}

impl Partition {
    fn new(table: &Table, ProcessInfo { host, pid, id, .. }: &ProcessInfo) -> Self {
        let stem = format!("kind={}/host={}/pid={pid}/{id:016x}", table.name, folder_name(host));
        let columns = table.named_columns().map(Values::new).collect();
        Self { stem, files: 0, file: None, columns, bytes: 0 }
    }

    fn write_group(&mut self, staging: &Staging) -> Result<()> {
        let mut file = self.file.take().map_or_else(|| self.next_file(staging), Ok)?;
        let mut group = file.next_row_group()?;
        for values in &mut self.columns {
            let writer = group.next_column()?.expect("the schema has these columns");
            std::mem::replace(values, Values::new(values.column)).write(writer)?;
        }
        group.close()?;
        let is_full = file.flushed_row_groups().len() == GROUPS_PER_FILE;
        self.file = Some(file);
        self.bytes = 0;
        if is_full { self.close_file() } else { Ok(()) }
    }

    fn next_file(&mut self, staging: &Staging) -> Result<SerializedFileWriter<File>> {
        let field = |Values { column: Column { name, holds, .. }, .. }: &Values| match holds {
            Type::Integer => format!("optional int64 {name};"),
            Type::Real => format!("optional double {name};"),
            Type::Text => format!("optional binary {name} (STRING);"),
        };
        let fields: String = self.columns.iter().map(field).collect();
        let schema = parse_message_type(&format!("message ringtrace {{ {fields} }}"))?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            // Soon given up on for times and ids, which never repeat.
            .set_dictionary_page_size_limit(128 << 10)
            .build();
        let path = staging.reserve(format!("{}-{:04}.parquet", self.stem, self.files))?;
        self.files += 1;
        let file = File::create_new(path)?;
        Ok(SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))?)
    }

    fn close_file(&mut self) -> Result<()> {
        if let Some(file) = self.file.take() {
            file.close()?;
        }
        Ok(())
    }
}

/// One column of a row group. Only the list of its own type is used.
struct Values {
    column: &'static Column,
    /// For each row, 1 if it has a value.
    present: Vec<i16>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    texts: Vec<ByteArray>,
    /// Equal texts share their bytes.
    distinct: FxHashMap<String, ByteArray>,
}

impl Values {
    fn new(column: &'static Column) -> Self {
        let (present, integers, reals, texts, distinct) = Default::default();
        Self { column, present, integers, reals, texts, distinct }
    }

    /// Returns about the memory that it takes.
    fn push(&mut self, cell: Cell<'_>) -> usize {
        self.present.push((!matches!(cell, Cell::Null)).into());
        match cell {
            Cell::Text(text) => {
                let known = self.distinct.get(&*text).cloned();
                let new_bytes = if known.is_some() { 0 } else { 2 * text.len() + 128 };
                self.texts.push(known.unwrap_or_else(|| {
                    let bytes = ByteArray::from(&*text);
                    self.distinct.insert(text.into_owned(), bytes.clone());
                    bytes
                }));
                return size_of::<ByteArray>() + new_bytes;
            }
            Cell::Real(real) => self.reals.push(real),
            cell => self.integers.extend(cell.integer()),
        }
        size_of::<i16>() + size_of::<i64>()
    }

    fn write(self, mut writer: SerializedColumnWriter<'_>) -> Result<()> {
        let levels = Some(&self.present[..]);
        match self.column.holds {
            Type::Integer => writer.typed::<Int64Type>().write_batch(&self.integers, levels, None),
            Type::Real => writer.typed::<DoubleType>().write_batch(&self.reals, levels, None),
            Type::Text => writer.typed::<ByteArrayType>().write_batch(&self.texts, levels, None),
        }?;
        Ok(writer.close()?)
    }
}

/// A partition's value as Hive escapes it, cut to the longest host name that Linux has.
fn folder_name(host: &str) -> String {
    let escape = |byte: u8| match byte {
        b'-' | b'.' | b'_' => char::from(byte).into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    let end = (0..=host.len().min(64)).rfind(|&end| host.is_char_boundary(end)).unwrap_or(0);
    if host.is_empty() { "unknown".into() } else { host[..end].bytes().map(escape).collect() }
}
