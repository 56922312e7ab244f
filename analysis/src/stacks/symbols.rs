//! Functions and lines from a module's file, if that is still the one that was recorded.

use crate::text::demangled_briefly;
use addr2line::Context;
use addr2line::gimli::{self, DwarfSections, EndianSlice, LittleEndian};
use flate2::bufread::ZlibDecoder;
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};
use ringtrace_trace::catalog::Module;
use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Where distributions install debug files.
const DEBUG_FOLDER: &str = "/usr/lib/debug";

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

#[derive(Default)]
pub(super) struct Symbol {
    pub(super) function: Option<String>,
    /// Empty if it is unknown.
    pub(super) file: String,
    /// 0 if it is unknown.
    pub(super) line: u32,
}

/// For each address, its function and those that it was inlined into. `None` if no file is the
/// module's.
pub(super) fn look_up(module: &Module, addresses: &[u64]) -> Option<Vec<Vec<Symbol>>> {
    let own = open_if_same(Path::new(&module.path), module);
    let own = own.as_deref().and_then(|bytes| Elf::parse(bytes).ok());
    let debug = debug_paths(module, own.as_ref()).iter().find_map(|it| open_if_same(it, module));
    let debug = debug.as_deref().and_then(|bytes| Elf::parse(bytes).ok());
    let file = debug.or(own)?;

    let sections =
        DwarfSections::load(|id| Ok::<_, gimli::Error>(section(&file, id.name()))).ok()?;
    let lines = Context::from_dwarf(sections.borrow(|it| EndianSlice::new(it, LittleEndian))).ok();
    let functions = Functions::of(&file);
    let look_up = |&address: &u64| {
        let mut symbols = lines.as_ref().and_then(|it| from_dwarf(it, address)).unwrap_or_default();
        // The symbol table has the outermost function's whole name, even with `-g1`.
        if let Some(name) = functions.at(address) {
            let outermost = symbols.pop().unwrap_or_default();
            symbols.push(Symbol { function: Some(demangle(name)), ..outermost });
        }
        symbols
    };
    Some(addresses.iter().map(look_up).collect())
}

fn open_if_same(path: &Path, module: &Module) -> Option<Mmap> {
    // Before the opening, which for a FIFO would wait.
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let file = File::open(path).ok()?;
    // SAFETY: linkers and installers replace a binary, and do not write into it.
    let bytes = unsafe { Mmap::map(&file) }.ok()?;
    let is_same = if module.build_id.is_empty() {
        let now = file.metadata().ok()?;
        let modified_ns = now.mtime().wrapping_mul(1_000_000_000).wrapping_add(now.mtime_nsec());
        (now.len(), modified_ns as u64) == (module.bytes, module.modified_ns)
    } else {
        Elf::parse(&*bytes).ok()?.build_id().ok()?? == module.build_id
    };
    is_same.then_some(bytes)
}

/// Where a separate debug file may be. Only a build id can show that it is the right one.
fn debug_paths(module: &Module, own: Option<&Elf<'_>>) -> Vec<PathBuf> {
    let build_id = module.build_id_text();
    let Some((first, rest)) = build_id.split_at_checked(2) else { return Vec::new() };
    let mut paths = vec![format!("{DEBUG_FOLDER}/.build-id/{first}/{rest}.debug").into()];
    if let Some(Ok(Some((name, _)))) = own.map(Elf::gnu_debuglink)
        && let Some(folder) = Path::new(&module.path).parent()
    {
        let name = OsStr::from_bytes(name);
        paths.extend([folder.join(name), folder.join(".debug").join(name)]);
    }
    paths
}

/// Empty if it is missing, or compressed with anything but zlib.
fn section<'a>(file: &Elf<'a>, name: &str) -> Cow<'a, [u8]> {
    let Some(Ok(stored)) = file.section_by_name(name).map(|it| it.compressed_data()) else {
        return Cow::default();
    };
    match stored.format {
        CompressionFormat::None => stored.data.into(),
        CompressionFormat::Zlib => {
            let mut bytes = Vec::new();
            let mut decoder = ZlibDecoder::new(stored.data).take(stored.uncompressed_size);
            if decoder.read_to_end(&mut bytes).is_ok() { bytes.into() } else { Cow::default() }
        }
        _ => Cow::default(),
    }
}

fn from_dwarf(lines: &Context<EndianSlice<'_, LittleEndian>>, address: u64) -> Option<Vec<Symbol>> {
    let mut frames = lines.find_frames(address).skip_all_loads().ok()?;
    let mut symbols = Vec::new();
    while let Some(frame) = frames.next().ok()? {
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let location = frame.location.as_ref();
        symbols.push(Symbol {
            function: name.map(|name| demangle(&name)),
            file: location.and_then(|it| it.file).unwrap_or_default().into(),
            line: location.and_then(|it| it.line).unwrap_or(0),
        });
    }
    Some(symbols)
}

fn demangle(symbol: &str) -> String {
    // Rust's older symbols are C++ symbols too, but end in a hash.
    match rustc_demangle::try_demangle(symbol) {
        Ok(name) if symbol.starts_with("_R") || symbol.contains("17h") => format!("{name:#}"),
        // Such as OpenMP's `.omp_outlined.`, which has no name before its dot.
        _ if symbol.starts_with('.') => symbol.into(),
        // Without what the compiler adds to a part or a copy of a function, such as `.cold`.
        _ => demangled_briefly(symbol.split('.').next().unwrap_or_default()),
    }
}

/// The start, size and name of each, by address.
struct Functions<'a>(Vec<(u64, u64, &'a str)>);

impl<'a> Functions<'a> {
    fn of(file: &Elf<'a>) -> Self {
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let functions = symbols.filter(|it| it.kind() == SymbolKind::Text && it.size() != 0);
        let mut all: Vec<_> =
            functions.filter_map(|it| Some((it.address(), it.size(), it.name().ok()?))).collect();
        all.sort_by_key(|&(start, ..)| start);
        Self(all)
    }

    /// In a stripped file the nearest symbol is often another function's, so its size must reach.
    fn at(&self, address: u64) -> Option<&'a str> {
        let &(start, size, name) = self.0[..self.0.partition_point(|it| it.0 <= address)].last()?;
        (address - start < size).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn a_function_loses_its_suffix_and_never_its_whole_name() {
        let symbols = ["main.cold", "_ZN3lib4stepEv.part.0", ".omp_outlined..2"];
        assert_eq!(symbols.map(demangle), ["main", "lib::step", ".omp_outlined..2"]);
    }
}
