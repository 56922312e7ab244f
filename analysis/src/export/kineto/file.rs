//! One rank's file, in Chrome's trace event format.

use anyhow::Result;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

/// What the format calls a `pid` and a `tid`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Track {
    /// A process and its thread.
    Thread(u32, u32),
    /// A GPU and its stream.
    Stream(u32, u32),
}

impl Display for Track {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (Self::Thread(pid, tid) | Self::Stream(pid, tid)) = self;
        write!(f, r#""pid": {pid}, "tid": {tid}"#)
    }
}

pub(super) struct Slice<'a> {
    pub(super) category: &'static str,
    pub(super) name: &'a str,
    pub(super) track: Track,
    pub(super) since_ns: u64,
    pub(super) duration_ns: u64,
    pub(super) args: Value,
}

/// Nanoseconds, which are written as microseconds.
struct Microseconds(u64);

impl Display for Microseconds {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

pub(super) struct RankFile {
    pub(super) rank: u32,
    out: BufWriter<File>,
    is_empty: bool,
    /// The streams that have been given names.
    named: HashSet<Track>,
}

impl RankFile {
    pub(super) fn create(path: &Path, rank: u32, header: &Value) -> Result<Self> {
        let mut out = BufWriter::new(File::create_new(path)?);
        // Holistic Trace Analysis looks for this text, with its space, and takes the first.
        writeln!(out, r#"{{"distributedInfo": {{"rank": {rank}}},"#)?;
        for (key, value) in header.as_object().into_iter().flatten() {
            writeln!(out, r#""{key}": {value},"#)?;
        }
        write!(out, r#""traceEvents": ["#)?;
        Ok(Self { rank, out, is_empty: true, named: HashSet::new() })
    }

    pub(super) fn name_process(&mut self, pid: u32, name: &str) -> Result<()> {
        self.name("process_name", Track::Thread(pid, 0), name)
    }

    pub(super) fn add(&mut self, slice: &Slice<'_>) -> Result<()> {
        let Slice { category, track, args, .. } = slice;
        if let Track::Stream(gpu, stream) = *track
            && self.named.insert(*track)
        {
            self.name("process_name", Track::Stream(gpu, 0), &format!("GPU {gpu}"))?;
            self.name("thread_name", *track, &format!("stream {stream}"))?;
        }
        let (name, ts, dur) =
            (json!(slice.name), Microseconds(slice.since_ns), Microseconds(slice.duration_ns));
        self.event(format_args!(
            r#""ph": "X", "cat": "{category}", "name": {name}, {track}, "ts": {ts}, "dur": {dur}, "args": {args}"#
        ))
    }

    /// One end of the arrow from a call to the work that it launched.
    pub(super) fn add_arrow(&mut self, slice: &Slice<'_>, id: u64) -> Result<()> {
        let (track, ts) = (slice.track, Microseconds(slice.since_ns));
        let end = match track {
            Track::Thread(..) => r#""ph": "s""#,
            Track::Stream(..) => r#""ph": "f", "bp": "e""#,
        };
        self.event(format_args!(
            r#"{end}, "cat": "ac2g", "name": "ac2g", "id": {id}, {track}, "ts": {ts}"#
        ))
    }

    pub(super) fn finish(mut self) -> Result<()> {
        writeln!(self.out, "\n]}}")?;
        Ok(self.out.flush()?)
    }

    fn name(&mut self, what: &str, track: Track, name: &str) -> Result<()> {
        let args = json!({ "name": name });
        self.event(format_args!(r#""ph": "M", "name": "{what}", {track}, "ts": 0, "args": {args}"#))
    }

    fn event(&mut self, fields: fmt::Arguments<'_>) -> Result<()> {
        let separator = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        Ok(write!(self.out, "{separator}\n{{{fields}}}")?)
    }
}
