//! `--format att`: thread traces and their code objects, named as AMD's decoder expects.

use super::columns::Cell;
use super::csv::file::{CsvFile, Text};
use super::rocprofv3::launches::Launches;
use super::source::{dispatch_id, queue_count};
use super::staging::Staging;
use crate::filter::{Selected, Selection};
use crate::observer::Observer;
use crate::overview::Overview;
use crate::text::demangled;
use anyhow::{Result, ensure};
use ringtrace_trace::view::ThreadTrace;
use ringtrace_trace::{Process, View, code_objects};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

const COLUMNS: &str =
    "Process_Id,Dispatch_Id,Kernel_Name,Shader_Engine,File,Bytes,Buffer_Full,Missing_Bytes";

/// What the decoder is told of each code object, beside its bytes.
const CODE_OBJECT_COLUMNS: &str = "Process_Id,Code_Object_Id,File,Load_Address,Load_Size";

/// One load of a code object onto a GPU.
struct Load {
    executable: u64,
    /// The catalog's ids of the GPU and of the code object.
    ids: (u32, u32),
    /// The place of the ELF's address 0, as in the trace's markers.
    address: u64,
    bytes: u64,
}

/// One shader engine's trace of one kernel.
struct Written {
    name: PathBuf,
    kernel: String,
    /// Its pieces up to the first that was dropped, after which none can be decoded.
    bytes: u64,
    total_bytes: u64,
    buffer_full: bool,
}

struct Export<'a> {
    staging: &'a Staging,
    observer: &'a dyn Observer,
    /// The process's own, within the export.
    folder: PathBuf,
    /// With these, dispatches are numbered as rocprofv3 numbers them.
    launches: Option<Launches>,
    /// By dispatch and shader engine.
    traces: BTreeMap<(u64, u32), Written>,
    code_objects: &'a mut CsvFile,
}

pub(super) fn write(
    selection: &Selection<'_>,
    trace: &Path,
    staging: &Staging,
) -> Result<Overview> {
    let mut index = CsvFile::create(&staging.reserve("thread_traces.csv")?, COLUMNS)?;
    let mut loads = CsvFile::create(&staging.reserve("code_objects.csv")?, CODE_OBJECT_COLUMNS)?;
    let (mut overview, mut any) = (Overview::default(), false);
    for selected in selection.processes() {
        let selected = selected?;
        let (process, info) = (&selected.process, selected.process.info());
        // rocprofv3's files lie beside the others, if no second process has the same names.
        let is_alone = selection.style.is_some() && selection.process_count() == 1;
        let folder = format!("{}-{:016x}", info.pid, info.id);
        let folder = if is_alone { PathBuf::new() } else { folder.into() };
        let mut export = Export {
            staging,
            observer: selection.observer,
            folder,
            launches: selection.style.map(|_| Launches::of(process, false)).transpose()?,
            traces: BTreeMap::new(),
            code_objects: &mut loads,
        };
        export.add(&selected, trace)?;
        for ((dispatch, engine), it) in &export.traces {
            let (file, missing) = (it.name.display(), it.total_bytes.saturating_sub(it.bytes));
            let (kernel, full) = (Text(&it.kernel), u8::from(it.buffer_full));
            let row: [&dyn Display; 8] =
                [&info.pid, dispatch, &kernel, engine, &file, &it.bytes, &full, &missing];
            index.row(process, row)?;
            if missing != 0 {
                selection.observer.warn(&format!(
                    "{file} lacks its last {missing} bytes, which were not recorded"
                ));
            }
        }
        any |= !export.traces.is_empty();
        overview.add(process);
    }
    ensure!(
        any || selection.style.is_some(),
        "there is no thread trace to export: record one with --att"
    );
    index.finish()?;
    loads.finish()?;
    Ok(overview)
}

impl Export<'_> {
    fn add(&mut self, selected: &Selected<'_>, trace: &Path) -> Result<()> {
        let process = &selected.process;
        let queues = queue_count(process);
        let (mut loads, mut traced) = (BTreeMap::new(), BTreeSet::new());
        selected.try_for_each(|record| -> Result<()> {
            match record.view() {
                View::CodeObject(it) => {
                    let ids = it.agent.zip(it.code_object).map(|(gpu, elf)| (gpu.id, elf.id));
                    let (executable, address, bytes) = (it.executable, it.delta as u64, it.size);
                    if let Some(ids) = ids {
                        loads.insert(it.load, Load { executable, ids, address, bytes });
                    }
                }
                View::ThreadTrace(piece) if selected.keeps(&record) => {
                    super::interrupt::check()?;
                    let it = piece.dispatch;
                    if let (Some(gpu), Some(kernel)) = (it.agent, it.kernel) {
                        traced.insert((gpu.id, kernel.code_object));
                    }
                    let id = dispatch_id(&it, queues);
                    let id = self.launches.as_ref().map_or(Ok(id), |all| all.number(id))?;
                    self.append(id, &piece)?;
                }
                _ => {}
            }
            Ok(())
        })?;
        // A trace's markers name every code object of its kernel's executable.
        let homes = loads.values().filter(|load| traced.contains(&load.ids));
        let executables: BTreeSet<_> = homes.map(|load| load.executable).collect();
        loads.retain(|_, load| executables.contains(&load.executable));
        loads.iter().try_for_each(|(&id, load)| self.code_object(process, trace, id, load))
    }

    fn append(&mut self, dispatch: u64, piece: &ThreadTrace<'_>) -> Result<()> {
        let (agent, engine) = (piece.dispatch.agent.map_or(0, |it| it.node), piece.shader_engine);
        let written = self.traces.entry((dispatch, engine)).or_insert_with(|| Written {
            name: self.folder.join(format!("{agent}_shader_engine_{engine}_{dispatch}.att")),
            kernel: demangled(piece.dispatch.name),
            bytes: 0,
            total_bytes: piece.total_bytes,
            buffer_full: piece.buffer_full,
        });
        let path = self.staging.reserve(&written.name)?;
        let mut file = File::options().create(true).append(true).open(path)?;
        if piece.offset == written.bytes {
            file.write_all(piece.data)?;
            written.bytes += piece.data.len() as u64;
        }
        Ok(())
    }

    /// One that cannot be read gets a warning, and the rest are still written.
    fn code_object(&mut self, process: &Process, trace: &Path, id: u64, load: &Load) -> Result<()> {
        let (catalog, (agent, object)) = (process.catalog(), load.ids);
        let Some((agent, object)) = catalog.agent(agent).zip(catalog.code_object(object)) else {
            return Ok(());
        };
        let architecture: String = agent.name.chars().filter(char::is_ascii_alphanumeric).collect();
        let name = self.folder.join(format!("{architecture}_code_object_id_{id}.out"));
        match code_objects::read(trace, object) {
            Ok(elf) => {
                fs::write(self.staging.reserve(&name)?, elf)?;
                let (file, address) = (name.display(), Cell::Address(load.address));
                let row: [&dyn Display; 5] =
                    [&process.info().pid, &id, &file, &address, &load.bytes];
                self.code_objects.row(process, row)?;
            }
            Err(error) => self.observer.warn(&format!("left out {}: {error}", name.display())),
        }
        Ok(())
    }
}
