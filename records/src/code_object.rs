//! A code object's identity, and reading one back from the file that its URI names.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

/// An ELF file of GPU code. Loads of the same bytes from the same source share one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CodeObject {
    /// Its number in records, from 1.
    pub id: u32,
    /// The XXH3-128 hash of its bytes.
    pub hash: u128,
    /// Its length.
    pub bytes: u64,
    /// The `file://` URI of the file that held it, or `None` if only memory did.
    pub file: Option<String>,
}

impl CodeObject {
    /// Describes `elf`, which the runtime says is at `uri`. It counts as file-backed only if that
    /// file holds it: the runtime also names deleted files, and programs for their own buffers.
    #[doc(hidden)]
    pub fn of(elf: &[u8], uri: &str) -> Self {
        let in_file = open(uri, elf.len() as u64).is_ok_and(|(file, at)| holds(&file, at, elf));
        Self { id: 0, hash: hash(elf), bytes: elf.len() as u64, file: in_file.then(|| uri.into()) }
    }

    /// Whether `elf` is this code object.
    pub fn matches(&self, elf: &[u8]) -> bool {
        elf.len() as u64 == self.bytes && hash(elf) == self.hash
    }

    /// Reads it from its file. Fails if it has none, or if that has changed since the load.
    pub fn read_file(&self) -> io::Result<Vec<u8>> {
        let (file, offset) = open(self.file.as_deref().unwrap_or_default(), self.bytes)?;
        let mut elf = Vec::new();
        elf.try_reserve_exact(self.bytes as usize)?;
        elf.resize(self.bytes as usize, 0);
        file.read_exact_at(&mut elf, offset)?;
        if self.matches(&elf) { Ok(elf) } else { Err(changed()) }
    }
}

fn hash(elf: &[u8]) -> u128 {
    xxhash_rust::xxh3::xxh3_128(elf)
}

fn changed() -> io::Error {
    io::Error::other("the file has changed since the program loaded it")
}

/// The file of a URI and the offset in it, if it is a regular one with `bytes` bytes there.
fn open(uri: &str, bytes: u64) -> io::Result<(File, u64)> {
    let (path, offset) = parse(uri).ok_or_else(|| io::Error::other("it has no file's URI"))?;
    // Asked first, since merely opening a device can have effects.
    let found = std::fs::metadata(&path)?;
    if !found.is_file() || offset.checked_add(bytes).is_none_or(|end| end > found.len()) {
        return Err(changed());
    }
    Ok((OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?, offset))
}

fn holds(file: &File, offset: u64, elf: &[u8]) -> bool {
    const PIECE: usize = 64 << 10;
    let mut buffer = vec![0; PIECE.min(elf.len())];
    elf.chunks(PIECE).zip((offset..).step_by(PIECE)).all(|(piece, at)| {
        let read = &mut buffer[..piece.len()];
        file.read_exact_at(read, at).is_ok() && read == piece
    })
}

/// `file://PATH`, percent-encoded, with or without `#offset=N&size=N`.
fn parse(uri: &str) -> Option<(PathBuf, u64)> {
    let rest = uri.strip_prefix("file://")?;
    let (encoded, range) = rest.split_once('#').unwrap_or((rest, "offset=0"));
    let offset = range.split('&').find_map(|field| field.strip_prefix("offset="))?.parse().ok()?;
    let mut pieces = encoded.split('%');
    let mut path = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, plain) = piece.split_at_checked(2)?;
        path.push(u8::from_str_radix(digits, 16).ok()?);
        path.extend(plain.bytes());
    }
    Some((OsString::from_vec(path).into(), offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uris_are_decoded() {
        assert_eq!(parse("file:///a%20b%23.co"), Some(("/a b#.co".into(), 0)));
        assert_eq!(parse("file:///lib.so#offset=4096&size=9"), Some(("/lib.so".into(), 4096)));
        for bad in ["memory://1#offset=0x10&size=9", "file:///a%2", "file:///a#offset=x", ""] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn only_a_file_that_holds_the_bytes_backs_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let elf: Vec<u8> = (0..200_000u32).map(|n| (n % 251) as u8).collect();
        std::fs::write(&file, [b"head", &elf[..]].concat()).unwrap();
        let uri = |offset| format!("file://{}#offset={offset}&size=1", file.path().display());
        assert_eq!(CodeObject::of(&elf, &uri(3)).file, None);
        assert_eq!(CodeObject::of(&elf, &uri(5)).file, None);

        let object = CodeObject::of(&elf, &uri(4));
        assert_eq!(object.read_file().unwrap(), elf);
        file.as_file().write_all_at(b"!", 100_000).unwrap();
        assert!(object.read_file().unwrap_err().to_string().contains("has changed"));
    }
}
