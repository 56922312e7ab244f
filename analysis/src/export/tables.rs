//! The table of each kind of event, which all formats share.

use super::columns::*;
use super::event::EventKind;
use ringtrace_trace::Kind;
use ringtrace_trace::kind::{Entry, KINDS};
use std::sync::LazyLock;

pub(super) struct Table {
    pub(super) kind: EventKind,
    /// Its `--trace` name, if it has one.
    pub(super) name: &'static str,
    /// What rocprofv3 calls it.
    pub(super) domain: &'static str,
    pub(super) csv_file: &'static str,
    pub(super) stats_file: Option<&'static str>,
    /// rocprofv3's, in its order, then ours.
    pub(super) columns: [&'static [Column]; 2],
    /// Those that a slice on the timeline shows.
    pub(super) details: &'static [Column],
}

/// Outside CSV every table begins with these, so that one query can span them all.
const COMMON: [Column; 8] = [NAME, START, END, DURATION, THREAD, CORRELATION, RANK, SIMULATED];

/// Those of a record's call stack.
pub(super) const STACK: [Column; 4] = [SOURCE_FILE, SOURCE_LINE, SOURCE_FUNCTION, CALL_STACK];

impl Table {
    pub(super) fn csv_columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.columns.into_iter().flatten().filter(|column| !column.heading.is_empty())
    }

    pub(super) fn named_columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        let is_common = |it: &Column| !it.is_field() && COMMON.iter().any(|c| c.name == it.name);
        let is_own = move |it: &&Column| !it.name.is_empty() && !is_common(it);
        let stack: &[Column] = if self.kind.takes_stacks() { &STACK } else { &[] };
        COMMON.iter().chain(self.columns.into_iter().flatten().filter(is_own)).chain(stack)
    }
}

impl EventKind {
    fn takes_stacks(self) -> bool {
        matches!(
            self,
            Self::Kernel
                | Self::Copy
                | Self::Alloc
                | Self::Calls(_)
                | Self::CodeObject
                | Self::Unfinished
                | Self::Fields(Kind::COLLECTIVE)
        )
    }

    /// That of its table in [`TABLES`].
    pub(super) fn index(self) -> usize {
        TABLES.iter().position(|table| table.kind == self).expect("every kind has a table")
    }

    pub(super) fn table(self) -> &'static Table {
        &TABLES[self.index()]
    }
}

const API: &[Column] =
    &[DOMAIN.headed("Domain"), NAME.headed("Function"), PID, THREAD, CORRELATION, START, END];

const KERNEL_NAME: Column = NAME.headed("Kernel_Name");
const SIZE: Column = BYTES.headed("Allocation_Size");

/// Every table: the fixed ones, and those that follow from the table of kinds.
pub(super) static TABLES: LazyLock<Vec<Table>> =
    LazyLock::new(|| FIXED.into_iter().chain(KINDS.iter().filter_map(derived)).collect());

fn derived(entry: &Entry) -> Option<Table> {
    const CALL: &[Column] = &[RESULT, PARENT, EXTERNAL, ARGUMENTS];
    const EVENT: [Column; 8] = [NAME, OPERATION, THREAD, CORRELATION, EXTERNAL, START, END, PID];
    let (kind, domain) = (EventKind::of(entry.kind)?, entry.name);
    let lowercase = |ending: &str| -> &'static str { (domain.to_lowercase() + ending).leak() };
    match kind {
        EventKind::Calls(_) => Some(Table {
            kind,
            name: entry.category.name()?,
            domain,
            csv_file: lowercase("_trace"),
            stats_file: Some(lowercase("_stats")),
            columns: [API, CALL],
            details: &[CORRELATION, EXTERNAL, RESULT],
        }),
        EventKind::Fields(_) => {
            let fields = (entry.fields)().leak().iter().map(Column::of_field);
            let with_fields = |first: &[Column]| -> &'static [Column] {
                first.iter().copied().chain(fields.clone()).collect::<Vec<_>>().leak()
            };
            Some(Table {
                kind,
                name: lowercase(""),
                domain,
                csv_file: lowercase("_trace"),
                stats_file: None,
                columns: [&[], with_fields(&EVENT)],
                details: with_fields(&[CORRELATION, EXTERNAL, THREAD]),
            })
        }
        _ => None,
    }
}

/// The tables whose layout is rocprofv3's or was released, and those of what is no record.
#[rustfmt::skip]
const FIXED: [Table; 12] = [
    Table {
        kind: EventKind::Kernel, name: "kernel", domain: "KERNEL_DISPATCH",
        csv_file: "kernel_trace", stats_file: Some("kernel_stats"),
        columns: [
            &[
                DOMAIN, AGENT, QUEUE, STREAM, THREAD, DISPATCH, KERNEL, KERNEL_NAME, CORRELATION,
                START, END, LDS, SCRATCH, VGPRS, ACCUM_VGPRS, SGPRS, GROUP_X, GROUP_Y, GROUP_Z,
                GRID_X, GRID_Y, GRID_Z,
            ],
            &[SUBMITTED, TIMING, RANGE, GRAPH, GRAPH_NODE, EXTERNAL, GPU, SYMBOL, PID],
        ],
        details: &[CORRELATION, EXTERNAL, QUEUE, GRID, GROUP, LDS, SCRATCH, TIMING, GRAPH, GRAPH_NODE],
    },
    Table {
        kind: EventKind::Copy, name: "copy", domain: "MEMORY_COPY",
        csv_file: "memory_copy_trace", stats_file: Some("memory_copy_stats"),
        columns: [
            &[
                DOMAIN, NAME.headed("Direction"), STREAM, SOURCE,
                AGENT.headed("Destination_Agent_Id").named("destination_agent"), CORRELATION, START,
                END,
            ],
            &[
                BYTES, SOURCE_ADDRESS,
                ADDRESS.headed("Destination_Address").named("destination_address"), SUBMITTED,
                TIMING, RANGE, GRAPH, GRAPH_NODE, BY_KERNEL, CONTINUED, EXTERNAL, THREAD, PID,
            ],
        ],
        details: &[
            CORRELATION, EXTERNAL, BYTES, SOURCE, AGENT.named("destination_agent"), TIMING, GRAPH,
            BY_KERNEL, CONTINUED,
        ],
    },
    Table {
        kind: EventKind::Alloc, name: "alloc", domain: "MEMORY_ALLOCATION",
        csv_file: "memory_allocation_trace", stats_file: Some("memory_allocation_stats"),
        columns: [
            &[DOMAIN, NAME.headed("Operation"), AGENT, SIZE, ADDRESS, CORRELATION, START, END],
            &[STREAM, RANGE, EXTERNAL, GPU, THREAD, PID],
        ],
        details: &[CORRELATION, EXTERNAL, BYTES, ADDRESS],
    },
    Table {
        kind: EventKind::Scratch, name: "scratch", domain: "SCRATCH_MEMORY",
        csv_file: "scratch_memory_trace", stats_file: Some("scratch_memory_stats"),
        columns: [
            &[DOMAIN, NAME.headed("Operation"), AGENT, QUEUE, THREAD, SCRATCH_FLAGS, START, END, SIZE],
            &[GPU, PID],
        ],
        details: &[BYTES, QUEUE, SCRATCH_FLAGS],
    },
    Table {
        kind: EventKind::Migration, name: "migration", domain: "PAGE_MIGRATION",
        csv_file: "page_migration_trace", stats_file: Some("page_migration_stats"),
        columns: [
            &[],
            &[
                DOMAIN, OPERATION, AGENT, SOURCE, ADDRESS, BYTES, TRIGGER, START, END, ERROR, WRITE,
                MIGRATED, INCOMPLETE, LOST_EVENTS, GPU, PID,
            ],
        ],
        details: &[BYTES, ADDRESS, SOURCE, TRIGGER, ERROR, INCOMPLETE, LOST_EVENTS],
    },
    Table {
        kind: EventKind::Marker, name: "marker", domain: "MARKER_API",
        csv_file: "marker_api_trace", stats_file: Some("marker_api_stats"),
        columns: [API, &[OPERATION, RANGE, OUTER_RANGE, SUBJECT]],
        details: &[RANGE, SUBJECT],
    },
    Table {
        kind: EventKind::Counter, name: "counter", domain: "COUNTER_COLLECTION",
        csv_file: "counter_collection", stats_file: None,
        columns: [
            &[
                CORRELATION, DISPATCH, AGENT, QUEUE, PID, THREAD, GRID, KERNEL, KERNEL_NAME, GROUP,
                LDS, SCRATCH, VGPRS, ACCUM_VGPRS, SGPRS, COUNTER, VALUE, START, END,
            ],
            &[INSTANCES, GPU, DOUBT],
        ],
        details: &[],
    },
    Table {
        kind: EventKind::CodeObject, name: "code_object", domain: "CODE_OBJECT",
        csv_file: "code_object_trace", stats_file: None,
        columns: [&[], &[OPERATION, CODE_OBJECT, URI, AGENT, ADDRESS, BYTES, START, THREAD, PID]],
        details: &[URI, ADDRESS, BYTES],
    },
    Table {
        kind: EventKind::Unfinished, name: "unfinished", domain: "KERNEL_SUBMIT",
        csv_file: "unfinished_kernels", stats_file: None,
        columns: [
            &[],
            &[KERNEL_NAME, QUEUE, THREAD, CORRELATION, START.headed("Submit_Timestamp"), AGENT, GPU, PID],
        ],
        details: &[CORRELATION, QUEUE, THREAD],
    },
    Table {
        kind: EventKind::Dropped, name: "dropped", domain: "DROPPED",
        csv_file: "dropped_records", stats_file: None,
        columns: [&[], &[NAME, RECORDS, START, END, PID]],
        details: &[RECORDS],
    },
    Table {
        kind: EventKind::Window, name: "window", domain: "WINDOW",
        csv_file: "windows", stats_file: None,
        columns: [&[], &[START, END, PID]],
        details: &[],
    },
    Table {
        kind: EventKind::Other, name: "other", domain: "OTHER",
        csv_file: "other_trace", stats_file: None,
        columns: [&[], &[NAME, THREAD, CORRELATION, EXTERNAL, START, END, PAYLOAD, PID, FIELDS]],
        details: &[CORRELATION, EXTERNAL, THREAD, PAYLOAD],
    },
];

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::{HashMap, HashSet};

    #[test]
    fn the_manual_has_every_column_that_is_ours() {
        let manual = include_str!("../../../docs/export.md");
        for table in TABLES.iter() {
            // The page has one rule for all the columns that are a kind's fields.
            let is_listed = |column: &&Column| !column.is_field();
            let names = table.named_columns().chain(table.details).filter(is_listed);
            let names = names.map(|column| column.name);
            let headings = table.columns[1].iter().filter(is_listed).map(|column| column.heading);
            for name in names.chain(headings).filter(|name| !name.is_empty()) {
                assert!(manual.contains(&format!("`{name}`")), "{name} of {}", table.name);
            }
        }
    }

    #[test]
    fn every_kind_that_is_an_event_has_a_table() {
        for kind in KINDS.iter().filter_map(|entry| EventKind::of(entry.kind)) {
            assert_eq!(kind.table().kind, kind);
        }
    }

    #[test]
    fn a_name_has_one_type_everywhere_and_is_no_partitions() {
        let mut types = HashMap::new();
        for table in TABLES.iter() {
            assert_eq!(table.kind.table().name, table.name);
            let mut taken = HashSet::from(["kind", "host", "pid"]);
            for column in table.named_columns() {
                assert!(taken.insert(column.name), "{}.{}", table.name, column.name);
                assert_eq!(*types.entry(column.name).or_insert(column.holds), column.holds);
            }
        }
    }
}
