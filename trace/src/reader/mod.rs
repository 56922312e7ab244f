//! Reading a trace. A process is first indexed, which reads its names, clock samples and block
//! headers; its records are then streamed a block at a time.

mod balances;
mod blocks;
mod chunks;
mod deleted;
mod follow;
mod index;
mod process;
mod recover;
mod rolling;
mod scan;
mod snapshot;
mod sweep;
mod unfinished;
mod waits;

pub use balances::Balances;
pub use blocks::{Block, Blocks};
pub use chunks::{Chunk, ChunkReader, Detail, Visitor};
pub use deleted::Deletion;
pub use follow::{Followed, Follower, Update};
pub use process::{Process, Status};
pub use snapshot::SaveError;
pub use sweep::{Expired, Recovery, sweep_rings};
pub use unfinished::{Unfinished, UnfinishedKernel};

use crate::block::{FORMAT_VERSION, block_type};
use crate::{ProcessInfo, names};
use scan::{Found, Scanner, Source};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

/// Why a trace cannot be read. Damage is no error: see [`Process::damage`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A later release wrote it.
    #[error(
        "{} has trace format version {version}, and this ringtrace reads up to version \
         {FORMAT_VERSION}: use a newer ringtrace", path.display()
    )]
    NewerVersion {
        /// The segment.
        path: PathBuf,
        /// Its version.
        version: u32,
    },
    /// It breaks one of the format's limits.
    #[error("{} is refused: it has more than {limit}", path.display())]
    TooLarge {
        /// The segment.
        path: PathBuf,
        /// The limit.
        limit: &'static str,
    },
}

impl Error {
    fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}

/// A part of a trace that was skipped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Damage {
    /// The segment.
    pub path: PathBuf,
    /// Where the part begins.
    pub offset: u64,
    /// Its length; 0 if the segment is missing or unreadable.
    pub bytes: u64,
    /// How many records it held, if its header survives.
    pub records: Option<u32>,
    /// Why the whole segment could not be read, in a sentence that names it.
    pub cause: Option<String>,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, offset, bytes, records, cause } = self;
        if let Some(cause) = cause {
            return f.write_str(cause);
        }
        if *bytes == 0 {
            return write!(f, "{} is missing", path.display());
        }
        write!(f, "{} is damaged: skipped {bytes} bytes at offset {offset}", path.display())?;
        records.map_or(Ok(()), |records| write!(f, ", which held {records} records"))
    }
}

/// A trace's folder, as it was when it was opened.
#[derive(Clone, Debug)]
pub struct Trace {
    processes: Vec<ProcessFiles>,
}

impl Trace {
    /// Lists the processes in `folder`. There may be none. A file that cannot be read is an error
    /// only if no other process can be: otherwise it is [damage](Process::damage).
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let (mut processes, mut errors) = (Vec::new(), Vec::new());
        for (stem, numbers) in list_segments(folder)? {
            let mut files = ProcessFiles::new(folder, stem, numbers);
            errors.extend(files.read_info().err());
            processes.push(files);
        }
        if !errors.is_empty() && errors.len() == processes.len() {
            return Err(errors.remove(0));
        }
        // After the segments, since a process is put on this list before its own are deleted.
        deleted::add_to(&mut processes, folder);
        if let [only] = &mut processes[..] {
            only.is_alone = true;
        }
        processes.sort_by_key(|files| {
            let ProcessInfo { rank, host, birth, pid, .. } = &files.info;
            (*rank, host.clone(), *birth, *pid)
        });
        Ok(Self { processes })
    }

    /// Its processes by rank, host and age, not yet loaded.
    pub fn files(&self) -> &[ProcessFiles] {
        &self.processes
    }

    /// [Loads](ProcessFiles::load) each process in turn.
    pub fn processes(&self) -> impl Iterator<Item = Result<Process, Error>> {
        self.processes.iter().map(ProcessFiles::load)
    }
}

/// The segments of one process.
#[derive(Clone, Debug)]
pub struct ProcessFiles {
    folder: PathBuf,
    stem: String,
    numbers: BTreeSet<u32>,
    info: ProcessInfo,
    /// If a flight recorder had deleted them when the trace was opened.
    deletion: Option<Deletion>,
    /// The trace has no other process, so there is nothing to read on for after an error.
    is_alone: bool,
}

impl ProcessFiles {
    fn new(folder: &Path, stem: String, numbers: BTreeSet<u32>) -> Self {
        let info = info_from_name(&stem);
        Self { folder: folder.into(), stem, numbers, info, deletion: None, is_alone: false }
    }

    /// Takes the first header that can be read. Fails if there is none, and some file was refused.
    fn read_info(&mut self) -> Result<(), Error> {
        let mut outcome = Ok(());
        let paths = self.numbers.iter().map(|&number| self.segment(number));
        for path in paths.chain([self.recovered()]).collect::<Vec<_>>() {
            match read_info(&Source::file(path)) {
                Ok(Some(info)) => {
                    self.info = info;
                    return Ok(());
                }
                Ok(None) => {}
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// Who wrote them. If no header survives, only what the files' names say.
    pub fn info(&self) -> &ProcessInfo {
        &self.info
    }

    /// Reads the process's names and finds its records. If it has died and its rings are on this
    /// host, they are recovered into the trace and deleted; or only read, if the trace is
    /// read-only.
    pub fn load(&self) -> Result<Process, Error> {
        match Process::load(self) {
            Err(error) if !self.is_alone => Process::unreadable(self, &error),
            loaded => loaded,
        }
    }

    fn segment(&self, number: u32) -> PathBuf {
        names::segment(&self.folder, &self.stem, number)
    }

    fn recovered(&self) -> PathBuf {
        names::recovered(&self.folder, &self.stem)
    }
}

fn info_from_name(stem: &str) -> ProcessInfo {
    let mut parts = stem.rsplitn(3, '-').skip(1);
    let pid = parts.next().and_then(|pid| pid.parse().ok()).unwrap_or(0);
    ProcessInfo { pid, host: parts.next().unwrap_or("").into(), ..ProcessInfo::default() }
}

/// The numbers of each process's segments, by its stem.
fn list_segments(folder: &Path) -> Result<BTreeMap<String, BTreeSet<u32>>, Error> {
    let mut found = BTreeMap::<String, BTreeSet<u32>>::new();
    for entry in fs::read_dir(folder).map_err(Error::io(folder))? {
        let name = entry.map_err(Error::io(folder))?.file_name();
        if let Some((stem, number)) = name.to_str().and_then(names::parse) {
            found.entry(stem.into()).or_default().extend(number);
        }
    }
    Ok(found)
}

fn read_info(source: &Source) -> Result<Option<ProcessInfo>, Error> {
    let Some(mut scanner) = Scanner::open(source)? else { return Ok(None) };
    // The first thing found may be a damaged preamble.
    for _ in 0..2 {
        if let Some(Found::Block(header)) = scanner.next()?
            && header.block_type == block_type::PROCESS
        {
            return Ok(scanner.body(&header)?.and_then(|body| ProcessInfo::decode(body.plain)));
        }
    }
    Ok(None)
}
