//! The files that people write: their encodings, and rocprof's lists of counters.

use anyhow::{Result, bail, ensure};
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

/// Reads UTF-8 or UTF-16, with any line ending. Other bytes, as in a comment, become U+FFFD.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
    Ok(decode(&bytes))
}

pub(crate) fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Files that were joined have a mark in the middle too, DOS ends a file with Ctrl-Z, and UTF-16
    // that has no mark reads as ASCII with a NUL beside each letter.
    text.replace(['\u{feff}', '\u{1a}', '\0'], "").replace("\r\n", "\n").replace('\r', "\n")
}

/// The names in a list, however they are separated or quoted.
pub(super) fn names(list: &str) -> impl Iterator<Item = String> {
    let separates = |next: char| next.is_whitespace() || ",;\"'".contains(next);
    list.split(separates).filter(|name| !name.is_empty()).map(String::from)
}

/// The counters on the `pmc:` lines, and a note for each other setting that is not followed.
pub(super) fn pmc_lines(text: &str) -> Result<(Vec<String>, Vec<String>)> {
    let mut counters = Vec::new();
    let mut notes = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let line = line.split('#').next().and_then(|line| line.split("//").next()).unwrap_or("");
        if names(line).next().is_none() {
            continue;
        }
        let (key, value) = line.split_once(':').unwrap_or(("", line));
        let key = names(key).collect::<String>().to_lowercase();
        let instead = match key.as_str() {
            "pmc" => {
                counters.extend(names(value));
                continue;
            }
            "kernel" => "--kernel-regex",
            "range" => "--max-kernels",
            "gpu" => "ROCR_VISIBLE_DEVICES",
            _ => bail!(
                "line {number} is {:?}: begin each line of counters with `pmc:`, and each \
                 comment with `#`",
                line.trim().chars().take(60).collect::<String>()
            ),
        };
        if names(value).next().is_some() {
            notes.push(format!("line {number}: `{key}:` is not followed; use {instead}"));
        }
    }
    ensure!(!counters.is_empty(), "it names no counter: write a line such as `pmc: SQ_WAVES`");
    Ok((counters, notes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_however_it_was_saved() {
        let wide =
            |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
        let files: [Vec<u8>; 8] = [
            b"pmc: A B\npmc: C\n".into(),
            b"\xef\xbb\xbfpmc: A, B\r\n\r\npmc: C".into(),
            b"# caf\xe9\rPMC : A,B, # D\r\tPmc:C // E\rrange:\rgpu:\r".into(),
            b"\"pmc: A\";B\n;\npmc:;C\n".into(),
            "pmc:\u{a0}A\tB\npmc:\npmc: 'C'\n\u{1a}".into(),
            wide("\u{feff}pmc: A B\r\npmc: C\r\n", u16::to_le_bytes),
            wide("\u{feff}pmc: A B C", u16::to_be_bytes),
            wide("pmc: A B C", u16::to_le_bytes),
        ];
        for file in files {
            let (counters, notes) = pmc_lines(&decode(&file)).unwrap();
            assert_eq!((counters.join(" ").as_str(), notes.len()), ("A B C", 0), "{file:?}");
        }
    }

    #[test]
    fn what_is_not_followed_is_said() {
        let notes = pmc_lines("pmc: A\nkernel: gemm\n").unwrap().1;
        assert_eq!(notes, ["line 2: `kernel:` is not followed; use --kernel-regex"]);
        let error = |text| pmc_lines(text).unwrap_err().to_string();
        assert!(error("pmc: A\nB C\n").starts_with("line 2 is \"B C\""));
        assert!(error("# pmc: A\n").contains("names no counter"));
    }
}
