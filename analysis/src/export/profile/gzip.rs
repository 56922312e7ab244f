//! A gzip file, written a part at a time.

use miniz_oxide::deflate::core::{
    CompressorOxide, TDEFLFlush, compress_to_output, create_comp_flags_from_zip_params,
};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// Deflate, with no name and no time, from Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];

pub(super) struct GzipFile {
    file: File,
    compressor: CompressorOxide,
    crc: crc32fast::Hasher,
    /// Before compression. The format keeps only the low 32 bits.
    bytes: u32,
}

impl GzipFile {
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let mut file = File::create_new(path)?;
        file.write_all(&HEADER)?;
        // The usual level. A window of 0 bits leaves out zlib's own header.
        let compressor = CompressorOxide::new(create_comp_flags_from_zip_params(6, 0, 0));
        Ok(Self { file, compressor, crc: crc32fast::Hasher::new(), bytes: 0 })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.crc.update(bytes);
        self.bytes = self.bytes.wrapping_add(bytes.len() as u32);
        self.compress(bytes, TDEFLFlush::None)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.compress(&[], TDEFLFlush::Finish)?;
        self.file.write_all(&self.crc.finalize().to_le_bytes())?;
        self.file.write_all(&self.bytes.to_le_bytes())
    }

    fn compress(&mut self, bytes: &[u8], flush: TDEFLFlush) -> io::Result<()> {
        let mut written = Ok(());
        // It takes all of the input, unless the callback fails.
        compress_to_output(&mut self.compressor, bytes, flush, |block| {
            written = self.file.write_all(block);
            written.is_ok()
        });
        written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_reads_back_what_was_written_in_parts() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("parts.gz");
        // Enough for several blocks, and hard to compress.
        let numbers =
            (0..40_000u64).map(|it| it.wrapping_pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let bytes: Vec<u8> = numbers.flat_map(u64::to_le_bytes).collect();
        let mut file = GzipFile::create(&path).unwrap();
        for part in [&bytes[..7], &[], &bytes[7..200_000], &bytes[200_000..]] {
            file.write(part).unwrap();
        }
        file.finish().unwrap();
        let read = std::process::Command::new("gzip").arg("-dc").arg(&path).output().unwrap();
        assert!(read.status.success() && read.stdout == bytes);
    }
}
