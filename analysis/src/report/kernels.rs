//! Kernels by name, with their shapes and counters.

use super::collectives::Collectives;
use super::durations::{Durations, Statistics};
use super::occupancy::Purpose;
use crate::filter::Selected;
use ringtrace_trace::view::CounterValue;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

/// The shapes that are told apart for one kernel, and for all beyond each one's first.
const MAX_SHAPES: usize = 64;
const MAX_FURTHER_SHAPES: usize = 2048;

/// How the names of the kernels with which HIP copies begin.
const HIP_COPY_KERNELS: &str = "__amd_rocclr_copy";

#[derive(Default)]
pub struct KernelRow {
    pub symbol: Arc<str>,
    /// With those that could not be timed.
    pub calls: u64,
    pub times: Statistics,
    /// By total time, the longest first.
    pub shapes: Vec<(Shape, Statistics)>,
    pub(super) purpose: Purpose,
    pub counters: Vec<CounterSum>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape([u64; 3]);

impl Shape {
    /// It is packed into words, which are quicker to move and compare.
    #[inline(always)]
    pub(super) fn new([x, y, z]: [u32; 3], workgroup: [u16; 3]) -> Self {
        let [a, b, c] = workgroup.map(u64::from);
        Self([u64::from(x) | u64::from(y) << 32, z.into(), a | b << 16 | c << 32])
    }

    /// In work-items.
    pub fn grid(&self) -> [u32; 3] {
        [self.0[0] as u32, (self.0[0] >> 32) as u32, self.0[1] as u32]
    }

    pub fn workgroup(&self) -> [u32; 3] {
        [0, 16, 32].map(|shift| u32::from((self.0[2] >> shift) as u16))
    }
}

#[derive(Default)]
pub struct CounterSum {
    pub name: String,
    pub total: f64,
    /// The calls that were counted.
    pub calls: u64,
    /// Why some of the values may be wrong.
    pub doubt: Option<String>,
}

impl KernelRow {
    pub(super) fn is_collective(&self) -> bool {
        self.purpose == Purpose::Collective
    }

    pub(super) fn computes(&self) -> bool {
        self.purpose == Purpose::Compute
    }
}

impl CounterSum {
    pub fn mean(&self) -> f64 {
        self.total / self.calls as f64
    }
}

/// A row in the making. Each duration is kept once, with its shape or else among the others.
#[derive(Default)]
struct Tally {
    row: KernelRow,
    shapes: Vec<(Shape, Durations)>,
    latest_shape: usize,
    others: Durations,
}

pub(super) struct Kernels {
    collectives: Collectives,
    tallies: Vec<Tally>,
    rows_by_symbol: HashMap<Arc<str>, usize>,
    /// For the process that is being read.
    rows_by_id: Vec<Option<usize>>,
    /// The indices of the shapes beyond each row's first.
    further_shapes: FxHashMap<(usize, Shape), usize>,
}

impl Kernels {
    pub(super) fn new(collectives: Collectives) -> Self {
        Self {
            collectives,
            tallies: Vec::new(),
            rows_by_symbol: HashMap::new(),
            rows_by_id: Vec::new(),
            further_shapes: FxHashMap::default(),
        }
    }

    pub(super) fn start_process(&mut self) {
        self.rows_by_id.clear();
    }

    /// `timed` is its shape and its duration, if it has one.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        selected: &Selected<'_>,
        id: u32,
        timed: Option<(Shape, u64)>,
    ) -> Purpose {
        let row = self.row_of(selected, id);
        if let Some((shape, ns)) = timed {
            self.durations_of(row, shape).add(ns);
        }
        let row = &mut self.tallies[row].row;
        row.calls += 1;
        row.purpose
    }

    pub(super) fn add_counter(&mut self, selected: &Selected<'_>, value: &CounterValue<'_>) {
        let row = self.row_of(selected, value.dispatch.kernel.map_or(0, |kernel| kernel.id));
        let counters = &mut self.tallies[row].row.counters;
        let index = counters.iter().position(|sum| sum.name == value.name).unwrap_or_else(|| {
            counters.push(CounterSum { name: value.name.into(), ..CounterSum::default() });
            counters.len() - 1
        });
        let sum = &mut counters[index];
        sum.total += value.value;
        sum.calls += 1;
        if sum.doubt.is_none() {
            sum.doubt = value.doubt().map(String::from);
        }
    }

    /// The one copy of a symbol, and whether it is a collective's.
    pub(super) fn shared(&mut self, symbol: &str) -> (Arc<str>, bool) {
        let row = self.row_named(symbol);
        let row = &self.tallies[row].row;
        (Arc::clone(&row.symbol), row.is_collective())
    }

    /// By total time, the longest first.
    pub(super) fn into_rows(self) -> Vec<KernelRow> {
        let mut rows: Vec<_> = self.tallies.into_iter().map(Tally::finish).collect();
        rows.retain(|row| row.calls != 0 || !row.counters.is_empty());
        rows.sort_by_key(|row| (Reverse(row.times.total_ns), Arc::clone(&row.symbol)));
        rows
    }

    #[inline(always)]
    fn durations_of(&mut self, row: usize, shape: Shape) -> &mut Durations {
        let tally = &self.tallies[row];
        if tally.shapes.get(tally.latest_shape).is_none_or(|(latest, _)| *latest != shape) {
            let Some(index) = self.shape_index(row, shape) else {
                return &mut self.tallies[row].others;
            };
            self.tallies[row].latest_shape = index;
        }
        let tally = &mut self.tallies[row];
        &mut tally.shapes[tally.latest_shape].1
    }

    /// `None` if there are too many shapes.
    fn shape_index(&mut self, row: usize, shape: Shape) -> Option<usize> {
        let shapes = &mut self.tallies[row].shapes;
        if shapes.first().is_some_and(|(first, _)| *first == shape) {
            return Some(0);
        }
        if let Some(&index) = self.further_shapes.get(&(row, shape)) {
            return Some(index);
        }
        let index = shapes.len();
        if index != 0 {
            if index == MAX_SHAPES || self.further_shapes.len() == MAX_FURTHER_SHAPES {
                return None;
            }
            self.further_shapes.insert((row, shape), index);
        }
        shapes.push((shape, Durations::default()));
        Some(index)
    }

    #[inline(always)]
    fn row_of(&mut self, selected: &Selected<'_>, id: u32) -> usize {
        match self.rows_by_id.get(id as usize) {
            Some(&Some(row)) => row,
            _ => self.add_id(id as usize, selected.symbol(id)),
        }
    }

    #[cold]
    fn add_id(&mut self, id: usize, symbol: &str) -> usize {
        let row = self.row_named(symbol);
        self.rows_by_id.resize(self.rows_by_id.len().max(id + 1), None);
        self.rows_by_id[id] = Some(row);
        row
    }

    fn row_named(&mut self, symbol: &str) -> usize {
        if let Some(&row) = self.rows_by_symbol.get(symbol) {
            return row;
        }
        let purpose = if self.collectives.includes(symbol) {
            Purpose::Collective
        } else if symbol.starts_with(HIP_COPY_KERNELS) {
            Purpose::Copy
        } else {
            Purpose::Compute
        };
        let symbol = Arc::<str>::from(symbol);
        self.rows_by_symbol.insert(Arc::clone(&symbol), self.tallies.len());
        let row = KernelRow { symbol, purpose, ..KernelRow::default() };
        self.tallies.push(Tally { row, ..Tally::default() });
        self.tallies.len() - 1
    }
}

impl Tally {
    fn finish(self) -> KernelRow {
        let Self { mut row, shapes, others: mut all, .. } = self;
        for (shape, durations) in shapes {
            row.shapes.push((shape, durations.statistics()));
            all.merge(durations);
        }
        row.shapes.sort_by_key(|(_, times)| Reverse(times.total_ns));
        row.times = all.statistics();
        row
    }
}
