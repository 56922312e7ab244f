//! PyTorch's trace JSON, which Kineto writes: a file for each rank.

mod collectives;
mod file;

use super::event::{Event, EventKind};
use super::source::{self, Sink};
use super::staging::Staging;
use crate::filter::{Selected, Selection};
use crate::overview::{Overview, program};
use anyhow::Result;
use collectives::Collectives;
use file::{RankFile, Slice, Track};
use ringtrace_trace::operations::copy;
use ringtrace_trace::view::{Dispatch, MemoryCopy};
use ringtrace_trace::{Kind, View};
use serde_json::{Value, json};

/// Work with no HIP stream is on this stream plus its queue, since readers take a stream for the mark
/// of the GPU's work.
const QUEUE_STREAMS: u32 = 1 << 16;

/// The correlation ids of each further process of a rank begin this much higher.
const ID_SPACING: u64 = 1 << 44;

struct Kineto<'a> {
    staging: &'a Staging,
    /// From when times count, on the one clock and by the wall clock.
    origin_ns: (u64, i64),
    /// Processes with no rank are numbered after those that have one.
    next_spare_rank: u32,
    file: Option<RankFile>,
    /// These are of the current process. `header` is taken when its first event is written.
    header: Option<Value>,
    id_offset: u64,
    span_ns: (u64, u64),
    collectives: Option<Collectives>,
}

pub(super) fn write(selection: &Selection<'_>, staging: &Staging) -> Result<Overview> {
    let start_ns = selection.start_ns;
    let mut kineto = Kineto {
        staging,
        origin_ns: (start_ns, selection.clock.unix_ns(start_ns).unwrap_or(0)),
        next_spare_rank: selection.highest_rank().map_or(0, |rank| rank.saturating_add(1)),
        file: None,
        header: None,
        id_offset: 0,
        span_ns: (0, 0),
        collectives: None,
    };
    let overview = source::read(selection, &mut kineto)?;
    kineto.file.map_or(Ok(()), RankFile::finish)?;
    Ok(overview)
}

impl Sink for Kineto<'_> {
    fn begin(&mut self, selected: &Selected<'_>) -> Result<()> {
        let process = &selected.process;
        let gpus = process.catalog().agents().filter_map(|gpu| {
            let (id, units, wave) = (gpu.gpu_index?, gpu.compute_units, gpu.wavefront_size);
            Some(json!({ "id": id, "name": gpu.product, "numSms": units, "warpSize": wave }))
        });
        self.header = Some(json!({
            "schemaVersion": 1,
            "deviceProperties": gpus.collect::<Value>(),
            "displayTimeUnit": "ms",
            "baseTimeNanoseconds": self.origin_ns.1,
            "host_name": process.info().host,
            "simulated": process.is_simulated(),
        }));
        self.span_ns = source::span_ns(selected);
        self.collectives = Collectives::of(process)?;
        Ok(())
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        let on_thread = |category| (category, Track::Thread(event.process.pid, event.thread));
        let mut name = event.name;
        let ((category, track), mut args) = match (event.kind, &event.view) {
            (_, View::Dispatch(kernel)) => {
                (("kernel", on_gpu(event)), self.kernel_args(event, kernel)?)
            }
            // As in Kineto, a copy that a kernel makes is that kernel.
            (_, View::Copy(copy)) if !copy.by_kernel => {
                name = copy_name(event);
                (("gpu_memcpy", on_gpu(event)), copy_args(event, copy))
            }
            (EventKind::Calls(Kind::HIP_API), _) => (on_thread("cuda_runtime"), json!({})),
            (EventKind::Calls(Kind::HSA_API), _) => (on_thread("cuda_driver"), json!({})),
            (EventKind::Calls(_), _) => (on_thread("cpu_op"), json!({})),
            (EventKind::Marker, _) => (on_thread("user_annotation"), json!({})),
            (EventKind::Dropped, _) => (on_thread("overhead"), json!({ "records": event.amount })),
            _ => return Ok(()),
        };
        self.open(event)?;
        let correlation = (event.correlation != 0 && event.kind != EventKind::Marker)
            .then(|| event.correlation.wrapping_add(self.id_offset));
        if let Some(id) = correlation {
            args["correlation"] = id.into();
        }
        if let Track::Stream(device, stream) = track {
            args["device"] = device.into();
            args["stream"] = stream.into();
        }
        if let Some(timing) = event.unusual_timing() {
            args["timing"] = timing.into();
        }
        if let Some(missing) = event.missing_end() {
            args["missing"] = missing.into();
        }
        let (start_ns, end_ns) = event.times_within(self.span_ns);
        let since_ns = start_ns.saturating_sub(self.origin_ns.0);
        let slice = Slice { category, name, track, since_ns, duration_ns: end_ns - start_ns, args };
        let Some(file) = &mut self.file else { return Ok(()) };
        file.add(&slice)?;
        let is_launch = ["Launch", "Memcpy", "Memset"].iter().any(|it| event.name.contains(it));
        match correlation {
            Some(id) if is_launch || matches!(track, Track::Stream(..)) => {
                file.add_arrow(&slice, id)
            }
            _ => Ok(()),
        }
    }
}

impl Kineto<'_> {
    /// Gives the event's process a file, if it has none. Processes come in the order of their ranks.
    fn open(&mut self, event: &Event<'_>) -> Result<()> {
        let Some(header) = self.header.take() else { return Ok(()) };
        let rank = event.process.rank.unwrap_or(self.next_spare_rank);
        if event.process.rank.is_none() {
            self.next_spare_rank = rank.saturating_add(1);
        }
        if let Some(other) = self.file.take_if(|file| file.rank != rank) {
            other.finish()?;
        }
        let file = match &mut self.file {
            Some(file) => {
                self.id_offset = self.id_offset.wrapping_add(ID_SPACING);
                file
            }
            none => {
                self.id_offset = 0;
                let path = self.staging.reserve(format!("rank{rank}.pt.trace.json"))?;
                none.insert(RankFile::create(&path, rank, &header)?)
            }
        };
        file.name_process(event.process.pid, program(event.process))
    }

    fn kernel_args(&self, event: &Event<'_>, kernel: &Dispatch<'_>) -> Result<Value> {
        let block = kernel.workgroup.map(u32::from);
        let grid = [0, 1, 2].map(|side| kernel.grid[side].div_ceil(block[side].max(1)));
        let collective = self.collectives.as_ref().map(|all| all.arguments(event.dispatch_id));
        let mut args = collective.transpose()?.flatten().unwrap_or(json!({}));
        args["kind"] = "Dispatch Kernel".into();
        args["grid"] = json!(grid);
        args["block"] = json!(block);
        args["shared memory"] = kernel.lds_bytes.into();
        args["registers per thread"] = kernel.kernel.map_or(0, |it| it.vgprs).into();
        Ok(args)
    }
}

fn on_gpu(event: &Event<'_>) -> Track {
    let device = [event.agent, event.source].into_iter().find_map(|agent| agent?.gpu_index);
    let own = QUEUE_STREAMS.saturating_add(event.queue);
    Track::Stream(device.unwrap_or(0), if event.stream == 0 { own } else { event.stream })
}

fn copy_name(event: &Event<'_>) -> &'static str {
    match event.operation_id {
        copy::HOST_TO_HOST => "Memcpy HtoH (Host -> Host)",
        copy::HOST_TO_DEVICE => "Memcpy HtoD (Host -> Device)",
        copy::DEVICE_TO_HOST => "Memcpy DtoH (Device -> Host)",
        copy::DEVICE_TO_DEVICE => "Memcpy DtoD (Device -> Device)",
        _ => "Memcpy (Unknown -> Unknown)",
    }
}

fn copy_args(event: &Event<'_>, copy: &MemoryCopy<'_>) -> Value {
    let bytes_per_ns = match event.duration_ns() {
        None | Some(0) => 0.0,
        Some(ns) => copy.bytes as f64 / ns as f64,
    };
    json!({ "bytes": copy.bytes, "memory bandwidth (GB/s)": bytes_per_ns })
}
