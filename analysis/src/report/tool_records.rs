//! The records of the kinds that tracers register, summed by operation.

use crate::filter::Selected;
use crate::schema::{FieldSummary, ToolRecords};
use ringtrace_trace::field::Value;
use ringtrace_trace::{Error, Record};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// By the names of the kind and the operation, since each process numbers its kinds itself.
#[derive(Default)]
pub(super) struct ToolRecordSums(BTreeMap<(String, String), Sum>);

#[derive(Default)]
struct Sum {
    records: u64,
    total_ns: u64,
    max_ns: u64,
    fields: BTreeMap<String, FieldSum>,
}

struct FieldSum {
    count: u64,
    total: f64,
    min: f64,
    max: f64,
}

impl ToolRecordSums {
    /// It reads the process's records only if it has registered a kind.
    pub(super) fn add(&mut self, selected: &Selected<'_>) -> Result<(), Error> {
        let catalog = selected.process.catalog();
        if !catalog.kinds().any(|info| info.kind.is_custom()) {
            return Ok(());
        }
        let mut by_number = FxHashMap::<_, Sum>::default();
        selected.process.for_each(|record| {
            if record.kind().is_custom() && selected.keeps(&record) {
                by_number.entry((record.kind(), record.operation())).or_default().add(&record);
            }
        })?;
        for ((kind, operation), sum) in by_number {
            if let Some(info) = catalog.kind(kind)
                && let Some(operation) = info.operations.get(usize::from(operation))
            {
                self.0.entry((info.name.clone(), operation.name.clone())).or_default().merge(sum);
            }
        }
        Ok(())
    }

    /// By total time, the longest first.
    pub(super) fn into_rows(self) -> Vec<ToolRecords> {
        let summarise = |(name, FieldSum { count, total, min, max })| {
            let mean = Some(total / count as f64).filter(|mean| mean.is_finite());
            (name, FieldSummary { min, mean, max })
        };
        let row = |((kind, operation), Sum { records, total_ns, max_ns, fields })| {
            let fields = fields.into_iter().map(summarise).collect();
            ToolRecords { kind, operation, records, total_ns, max_ns, fields }
        };
        let mut rows: Vec<_> = self.0.into_iter().map(row).collect();
        rows.sort_by_key(|row| Reverse((row.total_ns, row.records)));
        rows
    }
}

impl Sum {
    fn add(&mut self, record: &Record<'_>) {
        let duration_ns = record.times().duration_ns();
        self.records += 1;
        self.total_ns = self.total_ns.saturating_add(duration_ns);
        self.max_ns = self.max_ns.max(duration_ns);
        for (name, value) in record.fields() {
            let number = match value {
                Value::Unsigned(number) => number as f64,
                Value::Signed(number) => number as f64,
                Value::Float(number) if number.is_finite() => number,
                _ => continue,
            };
            self.add_field(name, FieldSum { count: 1, total: number, min: number, max: number });
        }
    }

    fn add_field(&mut self, name: &str, more: FieldSum) {
        let Some(sum) = self.fields.get_mut(name) else {
            self.fields.insert(name.into(), more);
            return;
        };
        sum.count += more.count;
        sum.total += more.total;
        sum.min = sum.min.min(more.min);
        sum.max = sum.max.max(more.max);
    }

    fn merge(&mut self, other: Self) {
        self.records += other.records;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        for (name, sum) in other.fields {
            self.add_field(&name, sum);
        }
    }
}
