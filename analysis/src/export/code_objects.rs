//! `--format code-objects`: each ELF file that the run loaded, and two tables about them.

use super::csv::file::{CsvFile, Optional, Text};
use super::staging::Staging;
use crate::filter::Selection;
use crate::observer::Observer;
use crate::overview::Overview;
use anyhow::Result;
use ringtrace_trace::Process;
use ringtrace_trace::catalog::{CodeObject, Definition};
use ringtrace_trace::code_objects::{self, KernelMetadata};
use std::collections::HashMap;
use std::fmt::Display;
use std::fs;
use std::path::Path;

const OBJECT_COLUMNS: &str = "Process_Id,Code_Object_Id,File,Bytes,URI";
const KERNEL_COLUMNS: &str = "Process_Id,Kernel_Id,Symbol,Code_Object_Id,File,VGPR_Count,\
    Accum_VGPR_Count,SGPR_Count,VGPR_Spill_Count,SGPR_Spill_Count";

struct Export<'a> {
    trace: &'a Path,
    observer: &'a dyn Observer,
    staging: &'a Staging,
    objects: CsvFile,
    kernels: CsvFile,
    /// The metadata of the files that have been written, by hash.
    written: HashMap<u128, HashMap<String, KernelMetadata>>,
}

pub(super) fn write(
    selection: &Selection<'_>,
    folder: &Path,
    staging: &Staging,
) -> Result<Overview> {
    let mut export = Export {
        trace: folder,
        observer: selection.observer,
        staging,
        objects: CsvFile::create(&staging.reserve("code_objects.csv")?, OBJECT_COLUMNS)?,
        kernels: CsvFile::create(&staging.reserve("kernels.csv")?, KERNEL_COLUMNS)?,
        written: HashMap::new(),
    };
    let mut overview = Overview::default();
    for selected in selection.processes() {
        let process = selected?.process;
        export.add(&process)?;
        overview.add(&process);
    }
    export.objects.finish()?;
    export.kernels.finish()?;
    Ok(overview)
}

impl Export<'_> {
    fn add(&mut self, process: &Process) -> Result<()> {
        let (catalog, pid) = (process.catalog(), process.info().pid);
        // Those with no length stand in for entries that were lost to damage.
        for object in catalog.code_objects().filter(|object| object.bytes != 0) {
            if !self.written.contains_key(&object.hash) {
                self.write_file(object)?;
            }
            let uri = Text(object.file.as_deref().unwrap_or_default());
            let file = self.file_of(object);
            self.objects
                .row(process, [&pid as &dyn Display, &object.id, &file, &object.bytes, &uri])?;
        }
        for definition in catalog.definitions(0) {
            let Definition::Kernel(kernel) = definition else { continue };
            let Some(object) = catalog.code_object(kernel.code_object) else { continue };
            let counts = self.written.get(&object.hash).and_then(|all| all.get(&kernel.name));
            let it = counts.copied().unwrap_or_default();
            let [vector, accum, scalar, vector_spills, scalar_spills] =
                [it.vgprs, it.accum_vgprs, it.sgprs, it.vgpr_spills, it.sgpr_spills].map(Optional);
            let (name, file) = (Text(&kernel.name), self.file_of(object));
            self.kernels.row(
                process,
                [
                    &pid as &dyn Display,
                    &kernel.id,
                    &name,
                    &object.id,
                    &file,
                    &vector,
                    &accum,
                    &scalar,
                    &vector_spills,
                    &scalar_spills,
                ],
            )?;
        }
        Ok(())
    }

    fn file_of(&self, object: &CodeObject) -> Optional<String> {
        Optional(self.written.contains_key(&object.hash).then(|| code_objects::file_name(object)))
    }

    /// One that cannot be read gets a warning, and the rest are still written.
    fn write_file(&mut self, object: &CodeObject) -> Result<()> {
        let name = code_objects::file_name(object);
        let elf = match code_objects::read(self.trace, object) {
            Ok(elf) => elf,
            Err(error) => {
                match &object.file {
                    Some(uri) => self.observer.warn(&format!(
                        "left out {uri} ({error}): export where that file is as it was"
                    )),
                    None => self
                        .observer
                        .warn(&format!("left out {name}, which the trace lacks ({error})")),
                }
                return Ok(());
            }
        };
        fs::write(self.staging.reserve(&name)?, &elf)?;
        let counts = code_objects::metadata(&elf).inspect_err(|error| {
            self.observer.warn(&format!("{name} has no register counts: {error}"))
        });
        self.written.insert(object.hash, counts.unwrap_or_default());
        Ok(())
    }
}
