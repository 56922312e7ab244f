//! A tool that lists the kernels of each code object as the program loads it.
//!
//!     cargo build -p ringtrace --example list_code_objects
//!     HSA_TOOLS_LIB=target/debug/examples/liblist_code_objects.so ./program

use ringtrace::code_objects::{self, Change, Executable};

fn show(change: Change, executable: &Executable) {
    for loaded in &executable.code_objects {
        let source = if loaded.code_object.file.is_some() { "a file" } else { "memory" };
        let bytes = loaded.elf().map_or(0, |elf| elf.len());
        eprintln!("{change:?}: {bytes} bytes from {source}");
        for symbol in loaded.kernels.iter().filter(|_| change == Change::Created) {
            eprintln!("  {} at {:#x}", symbol.kernel.name, symbol.kernel_object);
        }
    }
}

fn start() -> Result<(), ringtrace::Error> {
    code_objects::watch(show);
    Ok(())
}

ringtrace::tool!(start);
