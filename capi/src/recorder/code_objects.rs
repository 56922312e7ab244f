//! Keeping the ELF files that only the program's memory has.

use ringtrace::code_objects::{self, Change, LoadedCodeObject};
use ringtrace::warn;
use ringtrace_trace::{Room, code_objects as store};
use std::io;
use std::path::{Path, PathBuf};

/// Has each one written inside its freeze, and so before any of its kernels can be launched.
pub(super) fn keep_all(folder: PathBuf, room: Option<&'static Room>) {
    code_objects::watch(move |change, executable| {
        for loaded in executable.code_objects.iter().filter(|_| change == Change::Created) {
            if let Err(error) = keep(&folder, room, loaded) {
                let folder = folder.display();
                warn(&format!("some code objects could not be kept in {folder} ({error})"));
            }
        }
    });
}

fn keep(folder: &Path, room: Option<&Room>, loaded: &LoadedCodeObject) -> io::Result<()> {
    let object = loaded.code_object;
    if object.file.is_some() || store::is_kept(folder, object) {
        return Ok(());
    }
    let write = || store::keep(folder, object, &loaded.elf()?);
    room.map_or_else(write, |room| room.spend_on_code_object(object.bytes, write))
}
