//! Reading the traces that `ringtrace record` writes. Their records are the [`Record`]s that a live
//! tracer gets, so one function can serve both.
//!
//! ```no_run
//! use ringtrace::View;
//! use ringtrace::stored::Trace;
//!
//! for process in Trace::open("ringtrace-out")?.processes() {
//!     let process = process?;
//!     let mut batches = process.batches();
//!     while let Some(batch) = batches.next_batch()? {
//!         for record in batch.records() {
//!             if let View::Dispatch(kernel) = record.view() {
//!                 println!("{} took {} ns", kernel.name, record.times().duration_ns());
//!             }
//!         }
//!     }
//! }
//! # Ok::<(), ringtrace::stored::ReadError>(())
//! ```
//!
//! [`Record`]: crate::Record

use crate::{Catalog, Kernel, Records};
use ringtrace_trace::{self as format, Status};
use std::fmt;
use std::path::{Path, PathBuf};

/// Why a trace cannot be read. A damaged part is no error: see [`Process::damage`].
#[derive(Debug)]
pub struct ReadError(String);

impl ReadError {
    fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ReadError {}

/// A trace's folder, with the processes that it had when it was opened.
#[derive(Clone, Debug)]
pub struct Trace {
    folder: PathBuf,
    files: format::Trace,
}

impl Trace {
    /// Opens the folder that `record -o` named. The program may still be running.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, ReadError> {
        let folder = folder.as_ref();
        let files = format::Trace::open(folder).map_err(ReadError::new)?;
        if files.files().is_empty() {
            let folder = folder.display();
            return Err(ReadError(format!(
                "{folder} holds no trace: give a folder that `ringtrace record` wrote"
            )));
        }
        Ok(Self { folder: folder.into(), files })
    }

    /// Loads each process's names, by rank, host and age. If one was killed on this host, that
    /// also moves its last records from shared memory into the trace.
    pub fn processes(&self) -> impl Iterator<Item = Result<Process, ReadError>> {
        self.files.processes().map(|loaded| {
            Ok(Process { folder: self.folder.clone(), loaded: loaded.map_err(ReadError::new)? })
        })
    }
}

/// How a process's part of a trace ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It exited normally.
    Exited,
    /// It is still running on this host, and its newest records are not in the trace yet.
    Running,
    /// A signal, `_exit` or `exec` cut it short, and all its records were recovered.
    Recovered,
    /// It was cut short, or is running on another host, and its last records are missing.
    TailMissing,
    /// `--max-size` has deleted all its records.
    Deleted,
    /// Some of its files cannot be read.
    Unreadable,
    /// The trace is a snapshot, which has only a part of its time.
    Snapshot,
}

/// One process of a trace. Ids, and times from different hosts, mean nothing between processes.
#[derive(Debug)]
pub struct Process {
    folder: PathBuf,
    loaded: format::Process,
}

impl Process {
    /// Its PID.
    pub fn pid(&self) -> u32 {
        self.loaded.info().pid
    }

    /// Its rank, if MPI, Slurm or torchrun gave it one.
    pub fn rank(&self) -> Option<u32> {
        self.loaded.info().rank
    }

    /// Its host's name.
    pub fn host(&self) -> &str {
        &self.loaded.info().host
    }

    /// Its command line, with its secrets masked.
    pub fn command(&self) -> &[String] {
        &self.loaded.info().command
    }

    /// How it ended.
    pub fn ending(&self) -> Ending {
        match self.loaded.status() {
            Status::Exited => Ending::Exited,
            Status::Running => Ending::Running,
            Status::Recovered => Ending::Recovered,
            Status::TailMissing => Ending::TailMissing,
            Status::Deleted(_) => Ending::Deleted,
            Status::Unreadable => Ending::Unreadable,
            Status::Snapshot => Ending::Snapshot,
        }
    }

    /// How many records found a full ring, or could not be written.
    pub fn dropped(&self) -> u64 {
        self.loaded.dropped()
    }

    /// Whether `--max-size` has deleted its oldest records.
    pub fn is_trimmed(&self) -> bool {
        self.loaded.is_trimmed()
    }

    /// A sentence for each of the first 100 parts that were skipped. Damage to records is found
    /// only as they are read.
    pub fn damage(&self) -> Vec<String> {
        self.loaded.damage().iter().map(ToString::to_string).collect()
    }

    /// The names behind its records, and the recorder's warnings.
    pub fn catalog(&self) -> &Catalog {
        self.loaded.catalog()
    }

    /// Its records, from the first. As in a live buffer, they are in order only within a thread.
    pub fn batches(&self) -> Batches<'_> {
        Batches(self.loaded.blocks())
    }

    /// The ELF file that held one of its kernels. One that was loaded from a file is read from
    /// there, which fails if that file has changed or gone.
    pub fn elf(&self, kernel: &Kernel) -> Result<Vec<u8>, ReadError> {
        let fail = |cause: &dyn fmt::Display| {
            ReadError(format!("cannot read the ELF of {}: {cause}", kernel.name))
        };
        let object = self.catalog().code_object(kernel.code_object);
        let object = object.ok_or_else(|| fail(&"its load was not seen"))?;
        format::code_objects::read(&self.folder, object).map_err(|error| fail(&error))
    }
}

/// A cursor over a process's records. It holds one batch in memory, however large the trace is.
pub struct Batches<'a>(format::Blocks<'a>);

impl Batches<'_> {
    /// The next batch, or `None` after the last. A damaged one is skipped.
    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>, ReadError> {
        Ok(self.0.next_block().map_err(ReadError::new)?.map(Batch))
    }
}

/// Consecutive records from one thread's ring.
#[derive(Clone, Debug)]
pub struct Batch<'a>(format::Block<'a>);

impl<'a> Batch<'a> {
    /// The records. There are none in a batch that only reports drops.
    pub fn records(&self) -> Records<'a> {
        self.0.records()
    }

    /// How many records this ring has dropped since its previous batch.
    pub fn dropped(&self) -> u64 {
        self.0.dropped
    }
}
