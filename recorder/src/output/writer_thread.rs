//! The thread that takes blocks from the spill to the trace, and alone waits for the disk.

use super::heartbeats::Heartbeats;
use super::requests::Request;
use super::{Output, locked};
use ringtrace::{Context, warn};
use ringtrace_trace::Writer;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// At the highest rates batches come ten times as often, and each wake may take a core from the program.
const MIN_WRITE_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct WriterThread {
    output: &'static Output,
    context: Context,
    writer: Writer<'static>,
    /// Those that are being written.
    blocks: Vec<u8>,
    heartbeats: Heartbeats,
}

impl WriterThread {
    pub(super) fn new(output: &'static Output, context: Context, writer: Writer<'static>) -> Self {
        Self { output, context, writer, blocks: Vec::new(), heartbeats: Heartbeats::new() }
    }

    pub(super) fn run(mut self) {
        let Output { spill, requests, dormant, .. } = self.output;
        let mut has_ended = false;
        loop {
            let is_recording = !has_ended && !dormant.load(Relaxed);
            let deadline = is_recording.then(|| self.heartbeats.next_look());
            let (request, ticket) = requests.take(deadline, || !spill.unwritten().is_empty());
            if has_ended {
                // What other threads record during the exit has nowhere to go.
                spill.peek(usize::MAX, &mut self.blocks);
                spill.release(&self.blocks);
            } else {
                self.serve(request);
                has_ended = request == Some(Request::Finish);
            }
            requests.answer(ticket);
            if request.is_none() {
                std::thread::sleep(MIN_WRITE_INTERVAL);
            }
        }
    }

    fn serve(&mut self, request: Option<Request>) {
        self.write_spill();
        // It times out if the thread that is exiting has interrupted a hook.
        let is_flushed =
            request == Some(Request::Flush) && self.context.flush(Duration::from_secs(2)).is_ok();
        if request >= Some(Request::Flush) {
            self.output.encode(|encoding| {
                encoding.add_clock_sample();
                encoding.add_unrecorded();
            });
            self.write_spill();
        }
        if request.is_some() {
            self.writer.set_dormant(self.output.dormant.load(Relaxed));
        }
        if request == Some(Request::Finish) {
            if self.write(|writer, _| writer.finish())
                && let Some(rings) = locked(&self.output.rings).take()
            {
                rings.remove();
            }
        } else if is_flushed {
            self.write(|writer, _| writer.mark_sudden_exit());
            if self.output.has_succeeded.load(Relaxed) {
                self.writer.mark_clean_end();
            }
        } else if request.is_some() {
            self.write(|writer, _| writer.write_definitions());
        } else if !self.output.dormant.load(Relaxed)
            && let Some(heartbeat) = self.heartbeats.look()
        {
            // Records that came during a slow write must not seem to be missing.
            self.write_spill();
            self.write(|writer, _| writer.write_heartbeat(&heartbeat));
        }
    }

    /// Writes what the spill holds now.
    fn write_spill(&mut self) {
        let Output { spill, requests, dormant, .. } = self.output;
        let end = spill.unwritten().end;
        while spill.unwritten().start < end {
            spill.peek(self.writer.preferred_bytes(), &mut self.blocks);
            let unwritten = spill.unwritten();
            let is_last = unwritten.start + self.blocks.len() as u64 == unwritten.end;
            // A window is not over until its records are written.
            let dormant = dormant.load(Relaxed);
            if is_last || !dormant {
                self.writer.set_dormant(dormant);
            }
            self.write(Writer::write_blocks);
            spill.release(&self.blocks);
            requests.count_write();
            self.heartbeats.note_records();
        }
    }

    /// Makes one write, and deals with what it brings to light. Returns whether it succeeded.
    fn write(&mut self, write: impl FnOnce(&mut Writer<'static>, &[u8]) -> io::Result<()>) -> bool {
        let Self { output, writer, blocks, .. } = self;
        let unspilled = output.unspilled.swap(0, Relaxed);
        if unspilled != 0 {
            writer.count_loss(unspilled);
        }
        let definitions_before = writer.definitions_written();
        let lost_before = writer.lost();
        writer.add_window_changes(output.window_changes.take());
        let written = write(writer, blocks);
        if writer.definitions_written() != definitions_before
            && let Some(rings) = locked(&output.rings).as_mut()
        {
            rings.release_definitions(writer.definitions_written());
        }
        if writer.lost() != lost_before {
            let cause =
                written.as_ref().map_or_else(ToString::to_string, |()| "it was deleted".into());
            let folder = output.folder.display();
            warn(&format!(
                "the trace in {folder} is losing records ({cause}); the program runs on"
            ));
        }
        if writer.take_deletion() {
            output.code_objects.restore();
        }
        written.is_ok()
    }
}
