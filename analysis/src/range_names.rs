//! Grouping the names of ranges that differ only in a number or an id.

use std::borrow::Cow;

/// Stands for a number or an id in a group's name.
const WILDCARD: char = '#';

/// Such as `step #` for `step 17`, and `request #` for a request with a UUID.
pub(crate) fn group_of(name: &str) -> Cow<'_, str> {
    if !name.bytes().any(|byte| byte.is_ascii_digit()) {
        return name.into();
    }
    let mut group = String::with_capacity(name.len());
    let mut rest = name;
    while let Some(start) = rest.find(|c: char| c.is_ascii_alphanumeric()) {
        group += &rest[..start];
        rest = &rest[start..];
        let length = uuid_length(rest).unwrap_or_else(|| word_length(rest));
        let (word, after) = rest.split_at(length);
        add_word(&mut group, word);
        rest = after;
    }
    (group + rest).into()
}

fn word_length(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_alphanumeric).count()
}

/// A UUID is taken whole, since one of its parts may have no digit.
fn uuid_length(text: &str) -> Option<usize> {
    const LENGTH: usize = 36;
    let fits = |(index, byte): (usize, &u8)| match index {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    text.as_bytes().get(..LENGTH)?.iter().enumerate().all(fits).then_some(LENGTH)
}

fn add_word(group: &mut String, word: &str) {
    let is_digit = |c: char| c.is_ascii_digit();
    if is_id(word) {
        group.push(WILDCARD);
        return;
    }
    // A number within a word is a part of it, as in `conv2d`. One at an end is not: `step17`, `5ms`.
    let after_number = word.trim_start_matches(is_digit);
    let letters = after_number.trim_end_matches(is_digit);
    if after_number.len() != word.len() {
        group.push(WILDCARD);
    }
    group.push_str(letters);
    if letters.len() != after_number.len() {
        group.push(WILDCARD);
    }
}

/// Hexadecimal, or a long word in which letters and digits take turns.
fn is_id(word: &str) -> bool {
    let bytes = word.strip_prefix("0x").unwrap_or(word).as_bytes();
    let runs = bytes.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let numbers = runs.filter(|run| run[0].is_ascii_digit()).count();
    if bytes.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-') {
        return bytes.len() >= 8 || (numbers != 0 && word.len() >= 4);
    }
    bytes.len() >= 8 && numbers >= 2
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_and_ids_give_way_and_words_stay() {
        for (name, group) in [
            ("forward", "forward"),
            ("step 17", "step #"),
            ("step17", "step#"),
            ("layers.3.mlp (batch=128, 5ms)", "layers.#.mlp (batch=#, #ms)"),
            ("request 123e4567-abcd-4def-a456-426614174000 done", "request # done"),
            ("chatcmpl-9f86d081884c7d65", "chatcmpl-#"),
            ("req_Xk3p9QzAb", "req_#"),
            ("free 0x7ffe", "free #"),
            ("conv2d → h2d 4", "conv2d → h2d #"),
            ("decade 1 face", "decade # face"),
        ] {
            assert_eq!(super::group_of(name), group);
        }
    }
}
