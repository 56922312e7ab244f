//! Who holds a process's memory. A *holder* is the innermost range in which memory was allocated,
//! on one device.

use super::quarters::Quarters;
use super::sites::{SiteSum, Sites};
use crate::filter::Selected;
use crate::range_names::group_of;
use crate::schema::{Growth, Line, SiteFigures};
use crate::text::shortened;
use ringtrace_trace::view::ApiCall;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Changes wait to be sorted until there are this many. The earlier half is then applied.
const MAX_WAITING: usize = 1 << 16;
/// Allocations beyond this many at one time, and ranges beyond this many groups, have no holder.
const MAX_LIVE: usize = 1 << 18;
const MAX_GROUPS: usize = 4096;
const MAX_NAME_COLUMNS: usize = 256;
/// What is listed for one process.
const MAX_ROWS: usize = 100;
const MAX_FAILURES: usize = 16;
const HELD_AT_A_FAILURE: usize = 5;

/// Memory *grows* if this many allocations are never freed, and they were made in three of the four
/// quarters of the time in which the program ran steadily.
const MIN_GROWING_ALLOCATIONS: u64 = 5;
const MIN_QUARTERS: u32 = 3;

/// A GPU by the process's own number for it, or `None` for the host.
pub(super) type Device = Option<u32>;

/// What one holder has.
#[derive(Clone)]
pub struct Holding {
    /// An index into the overview's processes.
    pub process: usize,
    pub device: Device,
    /// `None` outside any range, and where the trace lacks the range or the allocation.
    pub range: Option<String>,
    /// At the end.
    pub bytes: u64,
    /// When the process held most of that device.
    pub at_peak_bytes: u64,
    pub growth: Option<Growth>,
    /// The line that most of that growth is from, if its own memory grows.
    pub growing_site: Option<Arc<Line>>,
}

/// The failed allocations of one function in one range. The details are those of the first.
pub struct Failure {
    pub process: usize,
    pub function: String,
    pub range: Option<String>,
    pub count: u64,
    /// On the common clock.
    pub at_ns: u64,
    pub asked_bytes: Option<u64>,
    /// `hipErrorOutOfMemory`, or `None` if HIP shows no results, so that the reason is unknown.
    pub error: Option<i64>,
    /// On all of the process's GPUs together.
    pub held_bytes: u64,
    /// The largest holders, with their `bytes` at that moment.
    pub held: Vec<Holding>,
    pub site: Option<Arc<Line>>,
}

#[derive(Clone, Copy)]
struct Allocation {
    holder: usize,
    bytes: u64,
    at_ns: u64,
    range: u64,
    stack: u32,
}

enum Change {
    Allocate {
        address: u64,
        allocation: Allocation,
    },
    Free {
        device: Device,
        address: u64,
        bytes: u64,
    },
    /// A recording window opens, by its index.
    Window(usize),
    Fail(usize),
}

struct Holder {
    device: Device,
    /// An index into the names.
    name: Option<usize>,
    bytes: u64,
    /// What it held at its device's peak of this number. It has not changed since any later one.
    at_peak: (u64, u64),
    growth: Option<Growth>,
    growing_site: Option<Arc<Line>>,
}

#[derive(Default)]
struct Level {
    bytes: u64,
    peak_bytes: u64,
    /// How many peaks there have been.
    peaks: u64,
}

/// Times are the process's own.
pub(super) struct Holdings<'a> {
    selected: &'a Selected<'a>,
    process: usize,
    waiting: Vec<(u64, Change)>,
    /// By group: the name that all its ranges have, or else the group's.
    names: Vec<String>,
    name_indices: FxHashMap<String, usize>,
    holders: Vec<Holder>,
    holder_indices: FxHashMap<(Device, Option<usize>), usize>,
    live: FxHashMap<(Device, u64), Allocation>,
    levels: FxHashMap<Device, Level>,
    /// Each with its index into the names.
    failures: Vec<(Option<usize>, Failure)>,
}

impl<'a> Holdings<'a> {
    pub(super) fn new(selected: &'a Selected<'a>, process: usize) -> Self {
        let mut waiting = Vec::new();
        for (index, window) in selected.process.windows().unwrap_or_default().iter().enumerate() {
            if window.memory_ns <= selected.narrowed_ns.1 {
                waiting.push((window.memory_ns, Change::Window(index)));
            }
        }
        Self {
            selected,
            process,
            waiting,
            names: Vec::new(),
            name_indices: FxHashMap::default(),
            holders: Vec::new(),
            holder_indices: FxHashMap::default(),
            live: FxHashMap::default(),
            levels: FxHashMap::default(),
            failures: Vec::new(),
        }
    }

    /// `range` is the id and the name of the innermost one.
    pub(super) fn allocate(
        &mut self,
        at_ns: u64,
        (device, address): (Device, u64),
        bytes: u64,
        range: Option<(u64, &str)>,
        stack: u32,
    ) {
        let name = range.and_then(|(_, name)| self.name_index(name));
        let holder = self.holder_index(device, name);
        let allocation =
            Allocation { holder, bytes, at_ns, range: range.map_or(0, |(id, _)| id), stack };
        self.add(at_ns, Change::Allocate { address, allocation });
    }

    pub(super) fn free(&mut self, at_ns: u64, (device, address): (Device, u64), bytes: u64) {
        self.add(at_ns, Change::Free { device, address, bytes });
    }

    pub(super) fn fail(
        &mut self,
        at_ns: u64,
        call: &ApiCall<'_>,
        bytes: Option<u64>,
        range: Option<&str>,
        stack: u32,
    ) {
        let name = range.and_then(|name| self.name_index(name));
        let mut same =
            self.failures.iter_mut().filter(|it| it.0 == name && it.1.function == call.name);
        if let Some((_, failure)) = same.next() {
            failure.count += 1;
        } else if self.failures.len() < MAX_FAILURES {
            let failure = Failure {
                process: self.process,
                function: call.name.into(),
                range: range.map(|name| shortened(name, MAX_NAME_COLUMNS)),
                count: 1,
                at_ns: self.selected.job_ns(at_ns),
                asked_bytes: bytes,
                error: call.result,
                held_bytes: 0,
                held: Vec::new(),
                site: self.selected.stacks.line(stack),
            };
            self.failures.push((name, failure));
            self.add(at_ns, Change::Fail(self.failures.len() - 1));
        }
    }

    /// `steady_ns` runs from the end of start-up to the last launch, if there are kernels.
    pub(super) fn finish(
        mut self,
        steady_ns: Option<Quarters>,
        sites: &mut Sites,
    ) -> (Vec<Holding>, Vec<Failure>) {
        self.waiting.sort_by_key(|(at_ns, _)| *at_ns);
        // A program that frees everything as it exits has grown all the same.
        let until_ns = steady_ns.map_or(u64::MAX, |[.., last]| last);
        self.apply_earliest(self.waiting.partition_point(|(at_ns, _)| *at_ns <= until_ns));
        self.find_growth(steady_ns);
        if !self.selected.stacks.is_empty() {
            self.add_to_sites(steady_ns, sites);
        }
        self.apply_earliest(self.waiting.len());
        self.levels.values_mut().for_each(Level::note_peak);

        let mut rows: Vec<_> = self.holders.iter().map(|holder| self.row(holder)).collect();
        rows.retain(|row| row.bytes != 0 || row.at_peak_bytes != 0 || row.growth.is_some());
        rows.sort_by_key(|row| (row.growth.is_none(), Reverse(row.bytes.max(row.at_peak_bytes))));
        rows.truncate(MAX_ROWS);
        (rows, self.failures.into_iter().map(|(_, failure)| failure).collect())
    }

    fn name_index(&mut self, name: &str) -> Option<usize> {
        let name = shortened(name, MAX_NAME_COLUMNS);
        let group = group_of(&name);
        if let Some(&index) = self.name_indices.get(&*group) {
            if self.names[index] != name {
                self.names[index] = group.into();
            }
            return Some(index);
        }
        if self.names.len() == MAX_GROUPS {
            return None;
        }
        self.name_indices.insert(group.into(), self.names.len());
        self.names.push(name);
        Some(self.names.len() - 1)
    }

    fn holder_index(&mut self, device: Device, name: Option<usize>) -> usize {
        *self.holder_indices.entry((device, name)).or_insert_with(|| {
            self.holders.push(Holder {
                device,
                name,
                bytes: 0,
                at_peak: (0, 0),
                growth: None,
                growing_site: None,
            });
            self.holders.len() - 1
        })
    }

    fn add(&mut self, at_ns: u64, change: Change) {
        if at_ns > self.selected.narrowed_ns.1 {
            return;
        }
        self.waiting.push((at_ns, change));
        // Windows are known ahead, and must not crowd the rest out.
        let windows = self.selected.process.windows().map_or(0, <[_]>::len);
        if self.waiting.len() >= MAX_WAITING + windows {
            self.waiting.sort_by_key(|(at_ns, _)| *at_ns);
            self.apply_earliest(MAX_WAITING / 2);
        }
    }

    fn apply_earliest(&mut self, count: usize) {
        let mut waiting = std::mem::take(&mut self.waiting);
        for (at_ns, change) in waiting.drain(..count) {
            if at_ns >= self.selected.narrowed_ns.0 {
                self.levels.values_mut().for_each(Level::note_peak);
            }
            self.apply(change);
        }
        self.waiting = waiting;
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Allocate { address, allocation } => {
                let device = self.holders[allocation.holder].device;
                let mut holder = allocation.holder;
                if self.live.len() < MAX_LIVE {
                    self.live.insert((device, address), allocation);
                } else {
                    holder = self.holder_index(device, None);
                }
                self.set(holder, self.holders[holder].bytes.saturating_add(allocation.bytes));
            }
            Change::Free { device, address, bytes } => {
                let (holder, bytes) = match self.live.remove(&(device, address)) {
                    Some(allocation) => (allocation.holder, allocation.bytes),
                    None => (self.holder_index(device, None), bytes),
                };
                self.set(holder, self.holders[holder].bytes.saturating_sub(bytes));
            }
            Change::Window(index) => self.open_window(index),
            Change::Fail(index) => {
                let mut held: Vec<_> = self.holders.iter().filter(|it| it.bytes != 0).collect();
                held.sort_by_key(|holder| Reverse(holder.bytes));
                let held = held.iter().take(HELD_AT_A_FAILURE).map(|it| self.row(it)).collect();
                let on_gpus = self.levels.iter().filter(|(device, _)| device.is_some());
                let failure = &mut self.failures[index].1;
                failure.held_bytes = on_gpus.map(|(_, it)| it.bytes).fold(0, u64::saturating_add);
                failure.held = held;
            }
        }
    }

    /// What was freed since the last window is not known, so only the window's totals are.
    fn open_window(&mut self, index: usize) {
        self.live.clear();
        (0..self.holders.len()).for_each(|holder| self.set(holder, 0));
        let process = &self.selected.process;
        for &(agent, bytes) in &process.windows().unwrap_or_default()[index].memory {
            let Some(agent) = process.catalog().agent(agent) else { continue };
            let holder = self.holder_index(agent.gpu_index, None);
            self.set(holder, self.holders[holder].bytes.saturating_add(bytes));
        }
    }

    fn set(&mut self, holder: usize, bytes: u64) {
        let holder = &mut self.holders[holder];
        let level = self.levels.entry(holder.device).or_default();
        if holder.at_peak.0 != level.peaks {
            holder.at_peak = (level.peaks, holder.bytes);
        }
        level.bytes = level.bytes.saturating_sub(holder.bytes).saturating_add(bytes);
        holder.bytes = bytes;
    }

    fn row(&self, holder: &Holder) -> Holding {
        let peaks = self.levels.get(&holder.device).map_or(0, |level| level.peaks);
        Holding {
            process: self.process,
            device: holder.device,
            range: holder.name.map(|name| self.names[name].clone()),
            bytes: holder.bytes,
            at_peak_bytes: if holder.at_peak.0 == peaks { holder.at_peak.1 } else { holder.bytes },
            growth: holder.growth,
            growing_site: holder.growing_site.clone(),
        }
    }

    /// Without kernels, nothing tells steady time from start-up. Many instances of a range must do.
    fn find_growth(&mut self, steady_ns: Option<Quarters>) {
        let [first_ns, edges @ .., last_ns] = steady_ns.unwrap_or([0, 0, 0, 0, u64::MAX]);
        // With a bit for each quarter.
        let mut found = vec![(Growth::default(), 0u32); self.holders.len()];
        let mut instances = FxHashSet::default();
        for allocation in self.live.values().filter(|it| (first_ns..=last_ns).contains(&it.at_ns)) {
            let (growth, quarters) = &mut found[allocation.holder];
            let is_new =
                allocation.range == 0 || instances.insert((allocation.holder, allocation.range));
            growth.steps += u64::from(is_new);
            growth.bytes = growth.bytes.saturating_add(allocation.bytes);
            *quarters |= 1 << edges.partition_point(|&edge_ns| edge_ns <= allocation.at_ns);
        }
        for (holder, (growth, quarters)) in self.holders.iter_mut().zip(found) {
            let is_steady = match steady_ns {
                Some(_) => quarters.count_ones() >= MIN_QUARTERS,
                None => holder.name.is_some(),
            };
            if is_steady && growth.steps >= MIN_GROWING_ALLOCATIONS {
                holder.growth = Some(growth);
            }
        }
    }

    /// Gives each line what it holds now. Its memory grows by the same rule as a holder's.
    fn add_to_sites(&mut self, steady_ns: Option<Quarters>, sites: &mut Sites) {
        #[derive(Default)]
        struct Held {
            bytes: u64,
            growth: Growth,
            quarters: u32,
            grown_by_holder: BTreeMap<usize, u64>,
        }
        let mut lines = BTreeMap::<_, Held>::new();
        for allocation in self.live.values() {
            let held = lines.entry(self.selected.stacks.line(allocation.stack)).or_default();
            held.bytes = held.bytes.saturating_add(allocation.bytes);
            let Some([first_ns, edges @ .., last_ns]) = steady_ns else { continue };
            if (first_ns..=last_ns).contains(&allocation.at_ns) {
                held.growth.steps += 1;
                held.growth.bytes = held.growth.bytes.saturating_add(allocation.bytes);
                held.quarters |= 1 << edges.partition_point(|&edge_ns| edge_ns <= allocation.at_ns);
                let grown = held.grown_by_holder.entry(allocation.holder).or_default();
                *grown = grown.saturating_add(allocation.bytes);
            }
        }
        for (line, Held { bytes, growth, quarters, grown_by_holder }) in lines {
            let grows =
                quarters.count_ones() >= MIN_QUARTERS && growth.steps >= MIN_GROWING_ALLOCATIONS;
            for (holder, grown) in grown_by_holder {
                let holder = &mut self.holders[holder];
                if grows && holder.growth.is_some_and(|all| grown > all.bytes / 2) {
                    holder.growing_site.clone_from(&line);
                }
            }
            let growth = grows.then_some(growth);
            let figures = SiteFigures { held_bytes: bytes, growth, ..SiteFigures::default() };
            sites.add(line, SiteSum { figures, ..SiteSum::default() });
        }
    }
}

impl Level {
    fn note_peak(&mut self) {
        if self.bytes > self.peak_bytes {
            self.peak_bytes = self.bytes;
            self.peaks += 1;
        }
    }
}
