//! CSV: a file for each kind, with rocprofv3's columns first and ours after them.

use super::csv_table::{Optional, Table, Text};
use crate::overview::Overview;
use crate::text::demangled;
use anyhow::{Context, Result};
use ringtrace_trace::catalog::Agent;
use ringtrace_trace::operations::marker::{RANGE_POP, RANGE_STOP};
use ringtrace_trace::view::{Dispatch, Marker, Times};
use ringtrace_trace::{Kind, Process, Record, Trace, Unfinished, View};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

const API: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp";

/// The kind whose records each file holds, its `--trace` name, its name and its columns.
const TABLES: [(Kind, &str, &str, &[&str]); 9] = [
    (
        Kind::KERNEL_DISPATCH,
        "kernel",
        "kernel_trace",
        &[
            "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name",
            "Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count",
            "Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z",
            "Grid_Size_X,Grid_Size_Y,Grid_Size_Z,Submit_Timestamp,Timing,Process_Id",
        ],
    ),
    (
        Kind::KERNEL_SUBMIT,
        "",
        "unfinished_kernels",
        &["Kernel_Name,Queue_Id,Thread_Id,Correlation_Id,Submit_Timestamp,Process_Id"],
    ),
    (Kind::HSA_API, "hsa", "hsa_api_trace", &[API, "Result,Parent_Correlation_Id"]),
    (Kind::HIP_API, "hip", "hip_api_trace", &[API, "Result,Parent_Correlation_Id"]),
    (Kind::MARKER_API, "marker", "marker_api_trace", &[API, "Operation"]),
    (
        Kind::MEMORY_COPY,
        "copy",
        "memory_copy_trace",
        &[
            "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,Correlation_Id",
            "Start_Timestamp,End_Timestamp,Bytes,Timing,Thread_Id,Process_Id",
        ],
    ),
    (
        Kind::MEMORY_ALLOCATION,
        "alloc",
        "memory_allocation_trace",
        &[
            "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,Start_Timestamp",
            "End_Timestamp,Thread_Id,Process_Id",
        ],
    ),
    (
        Kind::SCRATCH_MEMORY,
        "scratch",
        "scratch_memory_trace",
        &[
            "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,Start_Timestamp,End_Timestamp",
            "Allocation_Size,Process_Id",
        ],
    ),
    (
        Kind::PAGE_MIGRATION,
        "migration",
        "page_migration_trace",
        &[
            "Kind,Operation,Agent_Id,Source_Agent_Id,Address,Bytes,Trigger,Start_Timestamp",
            "End_Timestamp,Process_Id",
        ],
    ),
];

/// Writes a file for each kind that was traced. A failure leaves none.
pub(super) fn write(trace: &Trace, folder: &Path) -> Result<Overview> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let mut tables = Vec::new();
    for (_, _, name, columns) in TABLES {
        tables.push(Table::create(folder, name, &columns.join(","))?);
    }
    let mut overview = Overview::default();
    for process in trace.processes() {
        let process = &process?;
        let (names, ranges) = Default::default();
        Rows { process, tables: &mut tables, dispatches: 0, names, ranges }.write_all()?;
        overview.add(process);
    }
    tables.iter_mut().try_for_each(Table::flush)?;
    let traced = || overview.processes.iter().flat_map(|(info, _)| info.traced.split(','));
    for (table, (_, category, ..)) in tables.into_iter().zip(TABLES) {
        if table.rows != 0 || (!category.is_empty() && traced().any(|name| name == category)) {
            table.publish()?;
        }
    }
    Ok(overview)
}

/// The state of one process's export.
struct Rows<'a> {
    process: &'a Process,
    tables: &'a mut [Table],
    dispatches: u64,
    /// Demangled, by kernel id.
    names: HashMap<u32, String>,
    /// Ranges of which one end has been read. Either may come first, from another thread's ring.
    ranges: BTreeMap<u64, MarkerRow>,
}

#[derive(Default)]
struct MarkerRow {
    text: String,
    operation: String,
    thread: u32,
    correlation: u64,
    start_ns: Option<u64>,
    end_ns: Option<u64>,
}

fn table_of(tables: &mut [Table], kind: Kind) -> &mut Table {
    &mut tables[TABLES.iter().position(|table| table.0 == kind).expect("each view has a table")]
}

fn agent_id(agent: Option<&Agent>) -> Optional<String> {
    Optional(agent.map(|agent| format!("Agent {}", agent.node)))
}

fn timing(times: Option<Times>) -> &'static str {
    times.map_or("untimed", |times| if times.repaired { "repaired" } else { "timed" })
}

/// rocprofv3's name for the table that an HSA function is in.
fn hsa_domain(function: &str) -> &'static str {
    match function {
        _ if function.starts_with("hsa_amd_") => "HSA_AMD_EXT_API",
        _ if function.starts_with("hsa_ext_program_") => "HSA_FINALIZE_EXT_API",
        _ if function.starts_with("hsa_ext_") => "HSA_IMAGE_EXT_API",
        _ => "HSA_CORE_API",
    }
}

impl Rows<'_> {
    fn write_all(mut self) -> Result<()> {
        let (process, mut unfinished) = (self.process, Unfinished::of(self.process));
        process.try_for_each(|record| {
            unfinished.add(&record);
            self.write(&record)
        })?;
        for range in std::mem::take(&mut self.ranges).into_values() {
            self.write_marker(&range)?;
        }
        for kernel in unfinished.into_list() {
            let name = demangled(kernel.name(process.catalog()));
            table_of(self.tables, Kind::KERNEL_SUBMIT).row(
                process,
                &[
                    &Text(&name),
                    &kernel.queue,
                    &kernel.thread,
                    &kernel.correlation,
                    &kernel.submitted_ns,
                    &process.info().pid,
                ],
            )?;
        }
        Ok(())
    }

    #[rustfmt::skip]
    fn write(&mut self, record: &Record<'_>) -> Result<()> {
        let Times { start_ns: start, end_ns: end, .. } = record.times();
        let (pid, thread, id) = (self.process.info().pid, record.thread(), record.correlation());
        let operation = Text(record.operation_name());
        let mut row = |cells: &[&dyn std::fmt::Display]| {
            table_of(self.tables, record.kind()).row(self.process, cells)
        };
        match record.view() {
            View::Dispatch(kernel) => self.write_kernel(record, &kernel),
            View::Marker(marker) => self.add_marker(record, &marker),
            View::Call(call) => {
                let is_hsa = record.kind() == Kind::HSA_API;
                let domain = if is_hsa { hsa_domain(call.name) } else { "HIP_RUNTIME_API" };
                let result = Optional(call.result);
                row(&[&domain, &operation, &pid, &thread, &id, &start, &end, &result, &call.parent])
            }
            View::Copy(copy) => row(&[
                &"MEMORY_COPY", &format_args!("MEMORY_COPY_{operation}"), &copy.stream,
                &agent_id(copy.source), &agent_id(copy.destination), &id, &start, &end,
                &copy.bytes, &timing(copy.times), &thread, &pid,
            ]),
            View::Allocation(memory) => row(&[
                &"MEMORY_ALLOCATION", &format_args!("MEMORY_ALLOCATION_{operation}"),
                &agent_id(memory.agent), &memory.bytes, &format_args!("{:#018x}", memory.address),
                &id, &start, &end, &thread, &pid,
            ]),
            View::Scratch(scratch) => row(&[
                &"SCRATCH_MEMORY", &format_args!("SCRATCH_MEMORY_{operation}"),
                &agent_id(scratch.agent), &scratch.queue.map_or(0, |queue| queue.id), &thread,
                &(u8::from(scratch.use_once) | u8::from(scratch.alternate) << 1), &start, &end,
                &scratch.bytes, &pid,
            ]),
            View::Migration(event) => row(&[
                &"PAGE_MIGRATION", &operation, &agent_id(event.agent), &agent_id(event.source),
                &format_args!("{:#018x}", event.address), &event.bytes, &event.trigger, &start,
                &end, &pid,
            ]),
            _ => Ok(()),
        }
    }

    #[rustfmt::skip]
    fn write_kernel(&mut self, record: &Record<'_>, kernel: &Dispatch<'_>) -> Result<()> {
        let [id, vgprs, accum_vgprs, sgprs] =
            kernel.kernel.map_or([0; 4], |it| [it.id, it.vgprs, it.accum_vgprs, it.sgprs]);
        let name = self.names.entry(id).or_insert_with(|| demangled(kernel.name));
        let (times, Dispatch { workgroup, grid, .. }) = (record.times(), kernel);
        self.dispatches += 1;
        table_of(self.tables, Kind::KERNEL_DISPATCH).row(self.process, &[
            &"KERNEL_DISPATCH", &agent_id(kernel.agent), &kernel.queue.map_or(0, |queue| queue.id),
            &kernel.stream, &record.thread(), &self.dispatches, &id, &Text(name),
            &record.correlation(), &times.start_ns, &times.end_ns, &kernel.lds_bytes,
            &kernel.scratch_bytes, &vgprs, &accum_vgprs, &sgprs, &workgroup[0], &workgroup[1],
            &workgroup[2], &grid[0], &grid[1], &grid[2], &kernel.submitted_ns,
            &timing(kernel.times), &self.process.info().pid,
        ])
    }

    /// A range is one row, written once both its ends have been read.
    fn add_marker(&mut self, record: &Record<'_>, marker: &Marker<'_>) -> Result<()> {
        let mut row = self.ranges.remove(&marker.range).unwrap_or_default();
        let closes = matches!(record.operation(), RANGE_POP | RANGE_STOP);
        let times = record.times();
        if !closes || row.start_ns.is_none() {
            (row.text, row.operation) = (marker.text().into(), record.operation_name().into());
            (row.thread, row.correlation) = (record.thread(), record.correlation());
        }
        if !closes || marker.range == 0 {
            row.start_ns = Some(times.start_ns);
        }
        if closes || marker.range == 0 {
            row.end_ns = Some(times.end_ns);
        }
        if row.start_ns.is_some() && row.end_ns.is_some() {
            return self.write_marker(&row);
        }
        self.ranges.insert(marker.range, row);
        Ok(())
    }

    #[rustfmt::skip]
    fn write_marker(&mut self, row: &MarkerRow) -> Result<()> {
        let function = if row.text.is_empty() { &row.operation } else { &row.text };
        table_of(self.tables, Kind::MARKER_API).row(self.process, &[
            &"MARKER_CORE_API", &Text(function), &self.process.info().pid, &row.thread,
            &row.correlation, &Optional(row.start_ns), &Optional(row.end_ns), &Text(&row.operation),
        ])
    }
}
