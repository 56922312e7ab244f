//! The figures of a report.

use super::durations::Durations;
use crate::overview::Overview;
use ringtrace_trace::{Category, Error, Kind, Process, Trace, Unfinished, UnfinishedKernel, View};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

/// The most unfinished kernels that are listed for one process, the earliest first.
const MOST_UNFINISHED: usize = 10_000;

#[derive(Default)]
pub(super) struct Summary {
    pub(super) overview: Overview,
    /// By total time, the longest first.
    pub(super) kernels: Vec<KernelRow>,
    pub(super) unfinished: Vec<UnfinishedRow>,
    /// With those that are not listed.
    pub(super) unfinished_count: u64,
    pub(super) untimed: u64,
    pub(super) repaired: u64,
    /// By the kind's number.
    records: Vec<u64>,
    /// Places in `kernels`, until it is sorted.
    rows_by_symbol: HashMap<Rc<str>, usize>,
}

pub(super) struct KernelRow {
    pub(super) symbol: Rc<str>,
    /// With those that could not be timed.
    pub(super) calls: u64,
    pub(super) durations: Durations,
}

pub(super) struct UnfinishedRow {
    pub(super) symbol: Rc<str>,
    pub(super) kernel: UnfinishedKernel,
    /// A place in the overview's processes.
    pub(super) process: usize,
}

impl Summary {
    pub(super) fn of(trace: &Trace) -> Result<Self, Error> {
        let mut summary = Self { records: vec![0; 1 << 16], ..Self::default() };
        for process in trace.processes() {
            summary.add(&process?)?;
        }
        summary.kernels.retain(|row| row.calls != 0);
        summary
            .kernels
            .sort_by_key(|row| (Reverse(row.durations.total_ns), Rc::clone(&row.symbol)));
        Ok(summary)
    }

    /// Each `--trace` name, with its count of records.
    pub(super) fn records(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let count = |category: Category| self.records[usize::from(category.kinds[0].0)];
        Category::ALL.into_iter().map(move |category| (category.name, count(category)))
    }

    fn add(&mut self, process: &Process) -> Result<(), Error> {
        let mut unfinished = Unfinished::of(process);
        let mut rows_by_id: Vec<Option<usize>> = Vec::new();
        process.for_each(|record| {
            self.records[usize::from(record.kind().0)] += 1;
            unfinished.add(&record);
            if record.kind() == Kind::KERNEL_DISPATCH
                && let View::Dispatch(dispatch) = record.view()
            {
                let id = dispatch.kernel.map_or(0, |kernel| kernel.id as usize);
                rows_by_id.resize(rows_by_id.len().max(id + 1), None);
                let row = *rows_by_id[id].get_or_insert_with(|| self.row_of(dispatch.name));
                self.kernels[row].calls += 1;
                match dispatch.times {
                    Some(times) => {
                        self.kernels[row].durations.add(times.duration_ns());
                        self.repaired += u64::from(times.repaired);
                    }
                    None => self.untimed += 1,
                }
            }
        })?;
        self.unfinished_count += unfinished.unlisted();
        let unfinished = unfinished.into_list();
        self.unfinished_count += unfinished.len() as u64;
        for kernel in unfinished.into_iter().take(MOST_UNFINISHED) {
            let row = self.row_of(kernel.name(process.catalog()));
            let symbol = Rc::clone(&self.kernels[row].symbol);
            let process = self.overview.processes.len();
            self.unfinished.push(UnfinishedRow { symbol, kernel, process });
        }
        self.overview.add(process);
        Ok(())
    }

    fn row_of(&mut self, symbol: &str) -> usize {
        if let Some(&row) = self.rows_by_symbol.get(symbol) {
            return row;
        }
        let symbol = Rc::<str>::from(symbol);
        self.rows_by_symbol.insert(Rc::clone(&symbol), self.kernels.len());
        self.kernels.push(KernelRow { symbol, calls: 0, durations: Durations::default() });
        self.kernels.len() - 1
    }
}
