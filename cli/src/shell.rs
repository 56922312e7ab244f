//! The commands that messages offer, which people paste into a shell.

use std::ffi::OsStr;

/// `word` as a shell must be given it.
pub(crate) fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain = |next: char| next.is_ascii_alphanumeric() || "-_./,=:%".contains(next);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_shell_would_change_is_quoted() {
        let words = ["out/run-1", "my run", "it's $(x)", ""];
        assert_eq!(words.map(quoted), ["out/run-1", "'my run'", r"'it'\''s $(x)'", "''"]);
    }
}
