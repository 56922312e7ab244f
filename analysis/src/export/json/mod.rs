//! rocprofv3's JSON: for each process, its names and then an array for each kind of record.

mod names;
mod records;

use super::event::{Event, EventKind};
use super::rocprofv3::{Style, style};
use super::source::{self, Sink};
use super::stats::Domains;
use crate::filter::{Selected, Selection};
use crate::overview::Overview;
use anyhow::Result;
use serde_json::json;
use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

/// The arrays of `buffer_records`. A reader may look for one that we never fill.
#[rustfmt::skip]
const BUFFERS: [&str; 12] = [
    "kernel_dispatch", "hip_api", "hsa_api", "marker_api", "rccl_api", "memory_copy",
    "memory_allocation", "scratch_memory", "rocdecode_api", "rocjpeg_api", "pc_sample_host_trap",
    "pc_sample_stochastic",
];

/// The other arrays that grow with the records.
const COUNTERS: &str = "counter_collection";
const MESSAGES: &str = "messages";
const REGIONS: &str = "regions";

struct Json<'a> {
    out: BufWriter<File>,
    style: &'a Style,
    is_first: bool,
    /// These are of the current process.
    arrays: Arrays<'a>,
    stats: Domains,
    span_ns: (u64, u64),
    /// The dispatch whose record of counters is yet to be closed.
    counted: Option<u64>,
}

pub(super) fn write(selection: &Selection<'_>, path: &Path) -> Result<Overview> {
    let plain = Style::default();
    let mut json = Json {
        out: BufWriter::new(File::create_new(path)?),
        style: selection.style.unwrap_or(&plain),
        is_first: true,
        arrays: Arrays { folder: path.parent().unwrap_or(path), files: HashMap::new() },
        stats: Domains::default(),
        span_ns: (0, 0),
        counted: None,
    };
    write!(json.out, r#"{{"rocprofiler-sdk-tool":["#)?;
    let overview = source::read(selection, &mut json)?;
    writeln!(json.out, "]}}")?;
    json.out.flush()?;
    Ok(overview)
}

impl Sink for Json<'_> {
    fn begin(&mut self, selected: &Selected<'_>) -> Result<()> {
        self.span_ns = source::span_ns(selected);
        self.stats = Domains::default();
        Ok(())
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        if self.style.stats {
            self.stats.count(event);
        }
        let times_ns = event.times_within(self.span_ns);
        let array = match event.kind {
            EventKind::Counter => return self.add_counter(event, times_ns),
            EventKind::Kernel => "kernel_dispatch",
            EventKind::Copy
            | EventKind::Alloc
            | EventKind::Scratch
            | EventKind::Calls(_)
            | EventKind::Marker => event.kind.table().csv_file,
            _ => return Ok(()),
        };
        let external = self.add_strings(event)?;
        let record = records::Record { event, times_ns, external };
        Ok(self.arrays.push(array.trim_end_matches("_trace"), record)?)
    }

    fn end(&mut self, selected: &Selected<'_>) -> Result<()> {
        self.close_counters()?;
        let Self { out, arrays, .. } = self;
        let catalog = selected.process.catalog();
        write!(out, "{}{{", if std::mem::take(&mut self.is_first) { "" } else { "," })?;
        write!(out, r#""metadata":{},"#, names::metadata(selected))?;
        write!(out, r#""agents":{},"#, names::agents(catalog))?;
        write!(out, r#""counters":{},"#, names::counters(catalog))?;
        write!(out, r#""strings":{{"buffer_records":{},"marker_api":"#, names::kinds(catalog))?;
        arrays.drain(MESSAGES, out)?;
        write!(out, r#","correlation_id":{{"external":"#)?;
        arrays.drain(REGIONS, out)?;
        write!(out, r#"}},"counters":{{"dimension_ids":[]}}}},"#)?;
        write!(out, r#""code_objects":{},"kernel_symbols":"#, names::code_objects(catalog))?;
        names::write_symbols(catalog, self.style.spelling, out)?;
        write!(out, r#","host_functions":[],"summary":"#)?;
        names::write_summary(&self.stats, out)?;
        write!(out, r#","callback_records":{{"{COUNTERS}":"#)?;
        arrays.drain(COUNTERS, out)?;
        write!(out, r#"}},"buffer_records":{{"#)?;
        for name in BUFFERS {
            write!(out, r#"{}"{name}":"#, if name == BUFFERS[0] { "" } else { "," })?;
            arrays.drain(name, out)?;
        }
        Ok(write!(out, "}}}}")?)
    }
}

impl Json<'_> {
    /// Adds the text that a record refers to by one of its ids, and gives its external id.
    fn add_strings(&mut self, event: &Event<'_>) -> io::Result<u64> {
        if event.kind == EventKind::Marker {
            self.arrays.push(MESSAGES, json!({ "key": event.correlation, "value": event.name }))?;
        }
        let Some(region) = event.kernel().and(style::region(event)) else {
            return Ok(if self.style.renames_kernels { 0 } else { event.external });
        };
        self.arrays.push(REGIONS, json!({ "key": event.dispatch_id, "value": region }))?;
        Ok(event.dispatch_id)
    }

    /// The values of one dispatch come one after another, and share a record.
    fn add_counter(&mut self, event: &Event<'_>, times_ns: (u64, u64)) -> Result<()> {
        let mut separator = ",";
        if self.counted != Some(event.dispatch_id) {
            self.close_counters()?;
            let external = self.add_strings(event)?;
            let record = records::Record { event, times_ns, external };
            self.arrays.push(COUNTERS, records::CountersHead(record))?;
            self.counted = Some(event.dispatch_id);
            separator = "";
        }
        let value = records::counter_value(event);
        Ok(self.arrays.append(COUNTERS, format_args!("{separator}{value}"))?)
    }

    fn close_counters(&mut self) -> io::Result<()> {
        if self.counted.take().is_some() {
            self.arrays.append(COUNTERS, "]}")?;
        }
        Ok(())
    }
}

/// Records of all kinds come mixed, so the elements of each array wait in a nameless file.
struct Arrays<'a> {
    folder: &'a Path,
    files: HashMap<&'static str, BufWriter<File>>,
}

impl Arrays<'_> {
    fn push(&mut self, array: &'static str, element: impl Display) -> io::Result<()> {
        if self.files.contains_key(array) {
            return self.append(array, format_args!(",\n{element}"));
        }
        self.files.insert(array, BufWriter::new(tempfile::tempfile_in(self.folder)?));
        self.append(array, element)
    }

    /// Continues the last element.
    fn append(&mut self, array: &str, text: impl Display) -> io::Result<()> {
        self.files.get_mut(array).map_or(Ok(()), |file| write!(file, "{text}"))
    }

    /// Writes the array, and leaves it empty.
    fn drain(&mut self, array: &str, out: &mut impl Write) -> io::Result<()> {
        write!(out, "[")?;
        if let Some(file) = self.files.remove(array) {
            let mut file = file.into_inner()?;
            file.rewind()?;
            io::copy(&mut file, out)?;
        }
        write!(out, "]")
    }
}
