//! The files that people write: their encodings, and rocprof's lists of counters.

use anyhow::{Context, Result, anyhow, bail, ensure};
use ringtrace_launch::{KernelChoice, NumberSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

/// Reads UTF-8 or UTF-16, with any line ending. Other bytes, as in a comment, become U+FFFD.
pub(crate) fn read_text(path: &Path) -> Result<String> {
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
pub(crate) fn names(list: &str) -> impl Iterator<Item = String> {
    let separates = |next: char| next.is_whitespace() || ",;\"'".contains(next);
    list.split(separates).filter(|name| !name.is_empty()).map(String::from)
}

/// One of rocprof's text files.
#[derive(Debug, Default)]
pub(crate) struct CounterList {
    /// The counters on each `pmc:` line, of which there is at least one. A line may have none.
    pub(crate) lines: Vec<Vec<String>>,
    /// The filters, which apply to all lines.
    pub(crate) kernels: KernelChoice,
}

impl CounterList {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut list = Self::default();
        for (line, number) in text.lines().zip(1..) {
            let line =
                line.split('#').next().and_then(|line| line.split("//").next()).unwrap_or("");
            if names(line).next().is_some() {
                let shown: String = line.trim().chars().take(60).collect();
                list.add(line).with_context(|| format!("line {number} is {shown:?}"))?;
            }
        }
        ensure!(
            !list.lines.is_empty(),
            "it names no counter: write a line such as `pmc: SQ_WAVES`"
        );
        Ok(list)
    }

    fn add(&mut self, line: &str) -> Result<()> {
        let (key, value) = line.split_once(':').unwrap_or(("", line));
        let words: Vec<_> = names(value).collect();
        let kernels = &mut self.kernels;
        match names(key).collect::<String>().to_lowercase().as_str() {
            "pmc" => self.lines.push(words),
            // Each word is a part of a name.
            "kernel" => {
                for word in words {
                    kernels.include += if kernels.include.is_empty() { "" } else { "|" };
                    kernels.include += &regex_lite::escape(&word);
                }
            }
            "range" => kernels.launches.0.extend(launches(&words.join(" "))?.0),
            "gpu" => {
                let gpus: NumberSet =
                    words.join(",").parse().map_err(|cause| anyhow!("{cause}"))?;
                kernels.gpus.0.extend(gpus.0);
            }
            key if key.ends_with("jobs") || line.trim() == "{" || line.trim() == "---" => bail!(
                "a file of jobs needs a name that ends in .yaml or .json, and rocprofv3's command \
                 line, as in `ringtrace -i jobs.yaml -- ./program`"
            ),
            _ => bail!("begin each line of counters with `pmc:`, and each comment with `#`"),
        }
        Ok(())
    }
}

/// rocprof's `3`, `3:` or `3:9`, which counts from 0 and leaves out its end.
fn launches(range: &str) -> Result<NumberSet> {
    if range.is_empty() {
        return Ok(NumberSet::default());
    }
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let (first, last) = match range.split_once(':') {
        None => (number(range), number(range)),
        Some((first, end)) if end.trim().is_empty() => (number(first), Some(u64::MAX)),
        Some((first, end)) => (number(first), number(end).and_then(|end| end.checked_sub(1))),
    };
    match first.zip(last) {
        Some((first, last)) if first <= last => Ok(NumberSet(vec![first..=last])),
        _ => bail!(
            "give a launch's number from 0, such as 3, or 3: for all from it, or 3:9 for 3 to 8"
        ),
    }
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
            let list = CounterList::parse(&decode(&file)).unwrap();
            assert_eq!(list.lines.concat(), ["A", "B", "C"], "{file:?}");
            assert_eq!(list.kernels, KernelChoice::default());
        }
    }

    #[test]
    fn filters_are_read_as_rocprof_reads_them() {
        let text = "pmc: A\nkernel: gemm a.b\nrange: 1 : 4\nrange: 7\nrange: 9:\ngpu: 0 2";
        let kernels = CounterList::parse(text).unwrap().kernels;
        assert_eq!(kernels.include, r"gemm|a\.b");
        assert_eq!(kernels.launches.0, [1..=3, 7..=7, 9..=u64::MAX]);
        assert_eq!(kernels.gpus.0, [0..=0, 2..=2]);
    }

    #[test]
    fn what_cannot_be_followed_is_refused() {
        let error = |text| CounterList::parse(text).unwrap_err().to_string();
        assert!(error("pmc: A\nrange: 4:4").starts_with("line 2"));
        assert!(error("pmc: A\nB C\n").starts_with("line 2 is \"B C\""));
        assert!(error("# pmc: A\n").contains("names no counter"));
    }
}
