//! The one pass over a host's records, which hands each to the figures that it bears on.
//!
//! Every core decodes chunks into [batches](batch). Each batch then goes through four
//! [stages](crate::parallel), which share no state.

mod batch;
mod device_stage;
mod lost_blocks;
mod range_stage;
mod table_stage;

use super::calls::{self, Function};
use super::devices::Devices;
use super::job::{Job, JobStage, OpenRanges};
use super::kernels::Kernels;
use super::ranks::RankWork;
use super::regions::RegionTable;
use super::summary::{Summary, UnfinishedRow};
use crate::filter::{Selected, last_moment_ns};
use crate::intervals::{self, Interval};
use crate::overview::{has_lost_records, was_switched_off};
use crate::parallel::{self, Stage};
use batch::Extractor;
pub(super) use batch::{Batch, Kernel};
use device_stage::{CLOCK_ERROR_NS, DeviceStage};
use range_stage::{LongRanges, RangeStage};
use ringtrace_trace::{Chunk, ChunkReader, Detail, Error, Kind, Unfinished};
use table_stage::TableStage;

/// The most unfinished kernels that are listed for one process, the earliest first, and in all.
const MAX_UNFINISHED: usize = 10_000;
const MAX_UNFINISHED_IN_ALL: usize = 100_000;

/// The rows that all processes share.
pub(super) struct Tables {
    pub(super) kernels: Kernels,
    pub(super) ranges: RegionTable,
    pub(super) graphs: RegionTable,
}

pub(super) struct HostPass<'a> {
    summary: &'a mut Summary,
    tables: &'a mut Tables,
    devices: Devices,
    long_ranges: LongRanges,
    /// The index of the host's first process in the overview.
    first_process: usize,
}

impl<'a> HostPass<'a> {
    pub(super) fn new(summary: &'a mut Summary, tables: &'a mut Tables, devices: Devices) -> Self {
        let first_process = summary.overview.processes.len();
        Self { summary, tables, devices, long_ranges: LongRanges::default(), first_process }
    }

    pub(super) fn add(&mut self, selected: &Selected<'_>, job: &mut Job) -> Result<(), Error> {
        let process = self.summary.overview.processes.len();
        let rank = selected.process.info().rank;
        let work = rank.and_then(|rank| self.summary.ranks.remove(&rank)).unwrap_or_default();
        let functions = &calls::functions(&selected.process);
        let Tables { kernels, ranges, graphs } = self.tables;
        kernels.start_process();
        let tables = Stage::new(TableStage { selected, summary: self.summary, kernels });
        let devices =
            Stage::new(DeviceStage::new(selected, process, &mut self.devices, graphs, work));
        let job_stage = JobStage::new(selected, job);
        let mut open_ranges = job_stage.open_ranges();
        let job_stage = Stage::new(job_stage);
        let ranges = Stage::new(RangeStage::new(
            selected,
            process,
            functions,
            ranges,
            &mut self.long_ranges,
            &mut open_ranges,
        ));

        let chunks = selected.process.chunks();
        let wanted_ns = wanted_ns(selected);
        let new_worker = || (selected.process.chunk_reader(), Extractor::new(selected, functions));
        let job = |(reader, extractor): &mut (ChunkReader<'_>, Extractor<'_>), index: usize| {
            let tickets = (
                tables.ticket(index),
                devices.ticket(index),
                ranges.ticket(index),
                job_stage.ticket(index),
            );
            let chunk = &chunks[index];
            let detail = if reaches(chunk, wanted_ns) { Detail::Whole } else { Detail::Digest };
            extractor.start_batch();
            reader.read(chunk, detail, extractor)?;
            tickets.0.enter(|stage| stage.add(&mut extractor.batch));
            tickets.1.enter(|stage| stage.add(&extractor.batch));
            tickets.2.enter(|stage| stage.add(index, &extractor.batch));
            tickets.3.enter(|stage| stage.add(&extractor.batch));
            selected.observer.advance(chunk.record_count());
            Ok::<_, Error>(())
        };
        let workers = parallel::run(chunks.len(), new_worker, job)?;

        let summary = tables.into_inner().summary;
        workers.iter().for_each(|(_, extractor)| add_calls(extractor, functions, summary));
        let (mut work, steady_ns) = devices.into_inner().finish(process, functions, summary);
        let balances = ranges.into_inner().finish(steady_ns, summary);
        summary.sites.end_process(&selected.stacks);
        let mut unfinished = Unfinished::of(&selected.process);
        balances.visit_unbalanced(&selected.process, |slots| {
            selected.process.records(slots).for_each(|record| unfinished.add(&record));
        })?;
        self.add_unfinished(selected, unfinished, &mut work, job_stage.into_inner(), open_ranges)?;
        self.add_windows(selected);
        if let Some(rank) = rank
            && (work.kernels != 0 || work.is_in_collective)
        {
            self.summary.ranks.insert(rank, work);
        }
        self.summary.overview.add(&selected.process);
        Ok(())
    }

    /// `load` gives the host's processes again, by their order.
    pub(super) fn finish<'s>(
        self,
        host: &str,
        load: impl Fn(usize) -> Result<Selected<'s>, Error>,
    ) -> Result<(), Error> {
        let long_ranges = self.long_ranges.sorted();
        let rows = self.devices.finish(host, &long_ranges);
        let mut gaps: Vec<_> = rows.gaps.iter().flat_map(|gaps| gaps.sorted()).cloned().collect();
        let uses = |gpu: usize, process| rows.gpus[gpu].processes.binary_search(&process).is_ok();
        for process in self.first_process..self.summary.overview.processes.len() {
            let open = gaps.iter_mut().filter(|gap| gap.launch.is_none());
            let mut own = open.filter(|gap| uses(gap.gpu, process)).peekable();
            if own.peek().is_some() {
                let selected = load(process - self.first_process)?;
                own.try_for_each(|gap| gap.look_in(&selected, process))?;
            }
        }
        for range in long_ranges {
            for gap in gaps.iter_mut().filter(|gap| gap.waited_for(range.process, range.thread)) {
                gap.offer_range(&range.name, range.times);
            }
        }
        gaps.iter_mut().for_each(|gap| gap.gpu += self.summary.gpus.len());
        self.summary.gaps.extend(gaps);
        self.summary.gpus.extend(rows.gpus);
        self.summary.host_peak_bytes.extend(rows.peak_bytes.map(|bytes| (host.into(), bytes)));
        Ok(())
    }

    fn add_unfinished(
        &mut self,
        selected: &Selected<'_>,
        all: Unfinished,
        work: &mut RankWork,
        job_stage: JobStage<'_>,
        open_ranges: OpenRanges,
    ) -> Result<(), Error> {
        let Self { summary, tables, .. } = self;
        summary.unfinished_count += all.unlisted();
        let kernels = all.into_list();
        // Then a kernel may only seem unfinished.
        let may_lack_ends =
            has_lost_records(&selected.process) || was_switched_off(&selected.process);
        if let Some(earliest) = kernels.first()
            && selected.keeps_unfinished(earliest)
            && !may_lack_ends
        {
            let (_, is_collective) = tables.kernels.shared(selected.symbol(earliest.kernel));
            work.is_in_collective |= is_collective;
        }
        let mut name_of = |id| tables.kernels.shared(selected.symbol(id));
        let standings = job_stage.finish(&kernels, open_ranges, summary.start_ns, &mut name_of)?;
        let listed = MAX_UNFINISHED.min(MAX_UNFINISHED_IN_ALL - summary.unfinished.len());
        let process = summary.overview.processes.len();
        summary.unfinished_count +=
            kernels.iter().filter(|kernel| selected.keeps_unfinished(kernel)).count() as u64;
        let kept = kernels.iter().zip(standings).filter(|it| selected.keeps_unfinished(it.0));
        for (&kernel, standing) in kept.take(listed) {
            summary.unfinished.push(UnfinishedRow {
                symbol: name_of(kernel.kernel).0,
                kernel,
                submitted_ns: selected.job_ns(kernel.submitted_ns),
                process,
                site: selected.stacks.line(kernel.stack),
                state: standing.state,
                behind: standing
                    .behind
                    .and_then(|it| kernels.get(it))
                    .map(|it| name_of(it.kernel).0),
                for_ns: standing.for_ns,
            });
        }
        Ok(())
    }

    fn add_windows(&mut self, selected: &Selected<'_>) {
        let Some(windows) = selected.process.windows() else { return };
        let last_ns = last_moment_ns(&selected.process).unwrap_or(0);
        let summary = &mut *self.summary;
        let mut all = std::mem::take(&mut summary.windows);
        for window in windows {
            let times = selected.job_times((window.start_ns, window.end_ns.unwrap_or(last_ns)));
            let (start_ns, end_ns) = intervals::within(times, summary.span_ns);
            if start_ns < end_ns {
                all.push((start_ns, end_ns));
            }
        }
        summary.windows = intervals::union(all);
        summary.has_merged_windows |= selected.process.has_merged_windows();
    }
}

/// The time whose chunks are decoded whole: the chosen time, back to the launch of its kernels,
/// whose ranges must be known. Finding where records were dropped takes every kernel.
fn wanted_ns(selected: &Selected<'_>) -> Interval {
    if selected.process.dropped() != 0 {
        return (0, u64::MAX);
    }
    let (from_ns, to_ns) = selected.chosen_ns;
    let chosen = selected.process.chunks().iter().filter(|it| reaches(it, (from_ns, to_ns)));
    (chosen.map(|chunk| chunk.reach_ns().0).fold(from_ns, u64::min), to_ns)
}

fn reaches(chunk: &Chunk, (from_ns, to_ns): Interval) -> bool {
    let (first_ns, last_ns) = chunk.reach_ns();
    first_ns.saturating_sub(CLOCK_ERROR_NS) <= to_ns
        && last_ns.saturating_add(CLOCK_ERROR_NS) >= from_ns
}

fn add_calls(extractor: &Extractor<'_>, functions: &[Function<'_>], summary: &mut Summary) {
    summary.count_records(Kind::HSA_API, extractor.hsa_calls);
    for (operation, sum) in extractor.hip_calls.iter().enumerate() {
        let name = functions.get(operation).map_or("<unknown function>", |function| function.name);
        summary.calls.add(name, sum);
        summary.count_records(Kind::HIP_API, sum.calls);
    }
}
