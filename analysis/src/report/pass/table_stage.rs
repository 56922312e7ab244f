//! The first stage: the tables of kernels, copies and sites, and the counts of records.

use super::batch::Batch;
use crate::filter::Selected;
use crate::report::kernels::Kernels;
use crate::report::occupancy::Purpose;
use crate::report::stalls::Cause;
use crate::report::start_up::SHORT_KERNEL_NS;
use crate::report::summary::Summary;
use ringtrace_trace::view::MemoryCopy;
use ringtrace_trace::{Kind, Record, View};

pub(super) struct TableStage<'a> {
    pub(super) selected: &'a Selected<'a>,
    pub(super) summary: &'a mut Summary,
    pub(super) kernels: &'a mut Kernels,
}

impl TableStage<'_> {
    pub(super) fn add(&mut self, batch: &mut Batch) {
        let mut count = 0;
        for kernel in batch.kernels.iter_mut().filter(|kernel| kernel.is_kept) {
            count += 1;
            let timed = kernel.is_timed.then(|| (kernel.shape, kernel.duration_ns()));
            kernel.purpose = self.kernels.add(self.selected, kernel.id, timed);
            if kernel.is_timed {
                self.summary.repaired += u64::from(kernel.is_repaired);
                self.summary.launch_delays.add(kernel.times.0.saturating_sub(kernel.submitted_ns));
            } else {
                self.summary.untimed += 1;
            }
        }
        self.summary.count_records(Kind::KERNEL_DISPATCH, count);

        for record in self.selected.process.records(&batch.others) {
            // The threads count the calls themselves.
            if record.kind() == Kind::HIP_API || !self.selected.keeps(&record) {
                continue;
            }
            self.summary.count_records(record.kind(), 1);
            if record.kind() == Kind::MARKER_API {
                continue;
            }
            match record.view() {
                View::Copy(copy) => self.add_copy(&record, &copy),
                View::Counter(value) => self.kernels.add_counter(self.selected, &value),
                View::Call(call) if record.kind() == Kind::HSA_API && call.parent == 0 => {
                    self.summary
                        .sites
                        .of_stack(record.stack_id())
                        .add_wait(record.times().duration_ns());
                }
                _ => {}
            }
        }
        if !self.selected.stacks.is_empty() {
            self.add_to_sites(batch);
        }
    }

    fn add_to_sites(&mut self, batch: &Batch) {
        let sites = &mut self.summary.sites;
        for kernel in batch.kernels.iter().filter(|kernel| kernel.is_kept) {
            let sum = sites.of_stack(kernel.stack);
            sum.figures.calls += 1;
            if kernel.is_timed {
                let ns = kernel.duration_ns();
                sum.figures.gpu_ns = sum.figures.gpu_ns.saturating_add(ns);
                sum.short_kernels += u64::from(ns < SHORT_KERNEL_NS);
                if kernel.purpose == Purpose::Collective {
                    sum.collective_ns = sum.collective_ns.saturating_add(ns);
                }
            }
        }
        for stall in
            batch.stalls.iter().filter(|it| matches!(it.cause, Cause::Wait | Cause::BlockingCopy))
        {
            sites.of_stack(stall.stack).add_wait(stall.times.1 - stall.times.0);
        }
    }

    fn add_copy(&mut self, record: &Record<'_>, copy: &MemoryCopy<'_>) {
        if !copy.by_kernel && !self.selected.stacks.is_empty() {
            let sum = &mut self.summary.sites.of_stack(record.stack_id()).figures;
            sum.copies += u64::from(!copy.continued);
            sum.copy_ns = sum.copy_ns.saturating_add(copy.times.map_or(0, |it| it.duration_ns()));
        }
        let row = self.summary.copies.entry(record.operation()).or_default();
        if row.direction.is_empty() {
            row.direction = record.operation_name().to_lowercase();
        }
        row.calls += u64::from(!copy.continued);
        row.by_kernels += u64::from(copy.by_kernel && !copy.continued);
        row.bytes = row.bytes.saturating_add(copy.bytes);
        let Some(times) = copy.times else { return };
        row.timed_bytes = row.timed_bytes.saturating_add(copy.bytes);
        row.total_ns = row.total_ns.saturating_add(times.duration_ns());
        if copy.by_kernel {
            row.by_kernels_ns = row.by_kernels_ns.saturating_add(times.duration_ns());
        }
    }
}
