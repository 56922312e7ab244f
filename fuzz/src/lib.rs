//! What the fuzz targets share. `docs/reliability.md` says what each checks, and how to run them.

mod choices;
pub mod samples;
mod scratch;

pub use choices::Choices;
pub use scratch::Scratch;

use std::{env, fs};

/// Makes a target of `check`, a `fn(&[u8])`, and `seeds`, a `fn() -> Vec<Vec<u8>>`.
///
/// Under cargo-fuzz it is a fuzzer. In any other build it is a program that [replays](replay).
#[macro_export]
macro_rules! target {
    ($check:ident, $seeds:ident) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(init: $crate::plant($seeds), |input: &[u8]| $check(input));

        #[cfg(not(fuzzing))]
        fn main() {
            $crate::replay($check, $seeds);
        }
    };
}

/// Writes the seeds into the corpus that `FUZZ_CORPUS` names, before libFuzzer reads it.
pub fn plant(seeds: fn() -> Vec<Vec<u8>>) {
    let Some(corpus) = env::var_os("FUZZ_CORPUS") else { return };
    for (number, seed) in seeds().iter().enumerate() {
        fs::write(std::path::Path::new(&corpus).join(format!("seed-{number}")), seed).unwrap();
    }
}

/// Checks the files that the arguments name, or else the seeds, and prints how many that was.
pub fn replay(check: fn(&[u8]), seeds: fn() -> Vec<Vec<u8>>) {
    let files: Vec<_> = env::args_os().skip(1).map(|path| fs::read(path).unwrap()).collect();
    let inputs = if files.is_empty() { seeds() } else { files };
    inputs.iter().for_each(|input| check(input));
    println!("{}", inputs.len());
}

/// The parts of `bytes` between each `separator`. Unlike lengths, separators stay right when the
/// fuzzer inserts or deletes bytes.
pub fn split<'a>(mut bytes: &'a [u8], separator: &[u8; 4]) -> Vec<&'a [u8]> {
    let mut parts = Vec::new();
    while let Some(at) = find(bytes, separator) {
        parts.push(&bytes[..at]);
        bytes = &bytes[at + separator.len()..];
    }
    parts.push(bytes);
    parts
}

/// Through libc, since the fuzzer's tracing of a loop here would cost more than the code under test.
fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    let start = bytes.as_ptr();
    // SAFETY: each pointer and length are those of a slice.
    let at =
        unsafe { libc::memmem(start.cast(), bytes.len(), wanted.as_ptr().cast(), wanted.len()) };
    (!at.is_null()).then(|| at.addr() - start.addr())
}
