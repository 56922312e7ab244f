//! Kernels by name, with their counters.

use super::durations::Durations;
use crate::text::demangled_briefly;
use ringtrace_trace::view::{CounterValue, Dispatch};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

/// How the kernels of RCCL, and of the MSCCL that it carries, begin.
const COLLECTIVE_PREFIXES: [&str; 3] = ["nccl", "rccl", "msccl"];

pub(crate) struct KernelRow {
    pub(crate) symbol: Rc<str>,
    /// With those that could not be timed.
    pub(crate) calls: u64,
    pub(crate) durations: Durations,
    pub(super) is_collective: bool,
    pub(super) counters: Vec<CounterSum>,
}

pub(super) struct CounterSum {
    pub(super) name: String,
    pub(super) total: f64,
    /// The calls that were counted.
    pub(super) calls: u64,
}

impl CounterSum {
    pub(super) fn mean(&self) -> f64 {
        self.total / self.calls as f64
    }
}

#[derive(Default)]
pub(super) struct Kernels {
    rows: Vec<KernelRow>,
    rows_by_symbol: HashMap<Rc<str>, usize>,
    /// For the process that is being read.
    rows_by_id: Vec<Option<usize>>,
}

impl Kernels {
    pub(super) fn start_process(&mut self) {
        self.rows_by_id.clear();
    }

    #[inline]
    pub(super) fn row_of(&mut self, dispatch: &Dispatch<'_>) -> &mut KernelRow {
        let id = dispatch.kernel.map_or(0, |kernel| kernel.id as usize);
        let row = match self.rows_by_id.get(id) {
            Some(&Some(row)) => row,
            _ => self.meet(id, dispatch.name),
        };
        &mut self.rows[row]
    }

    pub(super) fn add_counter(&mut self, value: &CounterValue<'_>) {
        let counters = &mut self.row_of(&value.dispatch).counters;
        match counters.iter_mut().find(|sum| sum.name == value.name) {
            Some(sum) => (sum.total, sum.calls) = (sum.total + value.value, sum.calls + 1),
            None => {
                counters.push(CounterSum { name: value.name.into(), total: value.value, calls: 1 });
            }
        }
    }

    /// The one copy of a symbol.
    pub(super) fn shared(&mut self, symbol: &str) -> Rc<str> {
        let row = self.row_named(symbol);
        Rc::clone(&self.rows[row].symbol)
    }

    /// By total time, the longest first.
    pub(super) fn into_rows(mut self) -> Vec<KernelRow> {
        self.rows.retain(|row| row.calls != 0 || !row.counters.is_empty());
        self.rows.sort_by_key(|row| (Reverse(row.durations.total_ns), Rc::clone(&row.symbol)));
        self.rows
    }

    #[cold]
    fn meet(&mut self, id: usize, symbol: &str) -> usize {
        let row = self.row_named(symbol);
        self.rows_by_id.resize(self.rows_by_id.len().max(id + 1), None);
        self.rows_by_id[id] = Some(row);
        row
    }

    fn row_named(&mut self, symbol: &str) -> usize {
        if let Some(&row) = self.rows_by_symbol.get(symbol) {
            return row;
        }
        let (is_collective, symbol) = (is_collective(symbol), Rc::<str>::from(symbol));
        self.rows_by_symbol.insert(Rc::clone(&symbol), self.rows.len());
        let (durations, counters) = Default::default();
        self.rows.push(KernelRow { symbol, calls: 0, durations, is_collective, counters });
        self.rows.len() - 1
    }
}

fn is_collective(symbol: &str) -> bool {
    // The first test spares nearly every symbol its demangling.
    let name = symbol.contains("ccl").then(|| demangled_briefly(symbol));
    name.is_some_and(|name| COLLECTIVE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn rccls_kernels_are_collectives_and_its_lookalikes_are_not() {
        let symbols = [
            "_Z21ncclDevKernel_GenericP11ncclDevCommmP8ncclWork",
            "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t",
            "_Z34mscclKernel_Sum_float_Simple_falseP11ncclDevComm",
            "__amd_rocclr_copyBuffer",
            "_Z4packP11ncclDevComm",
        ];
        assert_eq!(symbols.map(super::is_collective), [true, true, true, false, false]);
    }
}
