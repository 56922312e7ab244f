//! Masking the secrets of a command line, since traces and their exports get passed around.

use std::ops::Range;

const MASK: &str = "***";

/// A name that ends in one of these names a secret, however its words are joined.
const SECRET_ENDINGS: [&str; 13] = [
    "token",
    "secret",
    "secrets",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "authorization",
    "cookie",
    "apikey",
    "apikeys",
    "connectionstring",
];

/// These do so only as a whole last word: `--db-pass`, but not `--bypass`.
const SECRET_WORDS: [&str; 11] =
    ["key", "pass", "pwd", "pw", "auth", "pat", "jwt", "bearer", "sig", "signature", "webhook"];

/// The arguments, with the values of those that are named like secrets masked, and the passwords of
/// URLs. An argument may itself be a command line, a header or JSON.
pub(crate) fn mask<'a>(arguments: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut masked = Vec::new();
    let mut follows_secret_option = false;
    for argument in arguments {
        if follows_secret_option && !argument.starts_with("--") {
            masked.push(MASK.into());
        } else {
            masked.push(mask_named_values(&mask_url_passwords(argument)));
        }
        follows_secret_option =
            argument.starts_with('-') && argument.chars().all(is_in_name) && is_secret(argument);
    }
    masked
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.+".contains(character)
}

fn is_secret(name: &str) -> bool {
    let words = words(name);
    let joined = words.concat();
    SECRET_ENDINGS.iter().any(|ending| joined.ends_with(ending))
        || words.last().is_some_and(|last| SECRET_WORDS.contains(&last.as_str()))
}

/// The words of `--hf-token`, `HF_TOKEN` or `hfToken`, in lower case and without digits.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in name.chars() {
        if previous.is_ascii_lowercase() && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
        previous = character;
    }
    let words = spaced.split(|character: char| !character.is_ascii_alphabetic());
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}

fn mask_named_values(argument: &str) -> String {
    let mut masked = String::new();
    let mut rest = argument;
    while let Some(start) = rest.find(is_in_name) {
        let end = start + end_of(&rest[start..], |character| !is_in_name(character));
        let name = &rest[start..end];
        let after = &rest[end..];
        let is_whole_argument = masked.is_empty() && start == 0;
        masked.push_str(&rest[..end]);
        rest = after;
        if is_secret(name)
            && let Some(value) = value_after(name, after, is_whole_argument)
            && !value.is_empty()
        {
            masked.push_str(&after[..value.start]);
            masked.push_str(MASK);
            rest = &after[value.end..];
        }
    }
    masked + rest
}

/// Where the value of `name` lies in the `text` that follows it, if it has one.
fn value_after(name: &str, text: &str, is_whole_argument: bool) -> Option<Range<usize>> {
    if is_whole_argument && text.starts_with(['=', ':']) {
        return Some(1..text.len());
    }
    let is_quote = |character| matches!(character, '"' | '\'');
    // The name may end a quotation, as in JSON, and then a subscript.
    let after_name = text.trim_start_matches(['"', '\'', '\\', ']']);
    let is_quoted = after_name.len() < text.len();
    let is_option = name.starts_with('-');
    let value = match after_name.trim_start() {
        rest if rest.starts_with(['=', ':']) => rest[1..].trim_start(),
        rest if is_option && is_quoted && rest.starts_with(',') => rest[1..].trim_start(),
        rest if is_option && text.starts_with(' ') => rest,
        _ => return None,
    };
    if is_option && value.trim_start_matches(is_quote).starts_with("--") {
        return None;
    }
    let start = text.len() - value.len();
    if let Some(closing) = [('[', ']'), ('{', '}')].iter().find(|pair| value.starts_with(pair.0)) {
        return Some(start + 1..start + end_of(value, |character| character == closing.1));
    }
    // Before a quote may stand a backslash, or Python's prefix of a string.
    let quoted = value.trim_start_matches(['\\', 'b', 'f', 'r']);
    if let Some(quote) = quoted.chars().next().filter(|&first| is_quote(first)) {
        let start = text.len() - quoted.len() + 1;
        let has_escapes = !value.starts_with('\\');
        return Some(start..start + end_of_quotation(&quoted[1..], quote, has_escapes));
    }
    // A header's value has spaces, as in `Authorization: Bearer abc`.
    let is_header = text.starts_with(':');
    let ends_value = |character: char| {
        is_quote(character) || !is_header && (character.is_whitespace() || character == '&')
    };
    Some(start..start + end_of(value, ends_value))
}

fn end_of_quotation(text: &str, quote: char, has_escapes: bool) -> usize {
    let mut is_escaped = false;
    for (at, character) in text.char_indices() {
        if character == quote && !is_escaped {
            return at;
        }
        is_escaped = has_escapes && character == '\\' && !is_escaped;
    }
    text.len()
}

fn mask_url_passwords(argument: &str) -> String {
    let mut pieces = argument.split("://");
    let mut masked = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let is_http = masked.ends_with("http") || masked.ends_with("https");
        masked.push_str("://");
        match password_in(&piece[..end_of(piece, char::is_whitespace)], is_http) {
            Some(password) => {
                masked.extend([&piece[..password.start], MASK, &piece[password.end..]]);
            }
            None => masked.push_str(piece),
        }
    }
    masked
}

/// Where the password lies in a URL, given without its scheme.
fn password_in(url: &str, is_http: bool) -> Option<Range<usize>> {
    let authority = &url[..end_of(url, |character| character == '/')];
    match (authority.find(':'), authority.rfind('@')) {
        (Some(colon), Some(at)) if colon < at => Some(colon + 1..at),
        // Over HTTP, a user without a password is an access token.
        (_, Some(at)) => is_http.then_some(0..at),
        // What is no port is a password with a slash in it, which people do not escape.
        (Some(colon), None) if !authority.starts_with('[') => {
            let is_port = authority[colon + 1..].parse::<u16>().is_ok();
            url.rfind('@').filter(|_| !is_port).map(|at| colon + 1..at)
        }
        _ => None,
    }
}

fn end_of(text: &str, ends: impl Fn(char) -> bool) -> usize {
    text.find(ends).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arguments are separated by `|`.
    fn masked(line: &str) -> String {
        mask(line.split('|')).join("|")
    }

    #[test]
    fn secrets_are_masked_however_they_are_given() {
        for (line, expected) in [
            ("train|--hf-token=a b&c|--steps=3", "train|--hf-token=***|--steps=3"),
            ("--api-key|abc|--port|80", "--api-key|***|--port|80"),
            ("-password|-abc|x", "-password|***|x"),
            ("--wandb_key|a|--dbPass|b|--token2|c", "--wandb_key|***|--dbPass|***|--token2|***"),
            (
                "env|AWS_SECRET_ACCESS_KEY=a/b|PGPASSWORD=c",
                "env|AWS_SECRET_ACCESS_KEY=***|PGPASSWORD=***",
            ),
            ("+hub.token=abc|--env=HF_TOKEN=abc", "+hub.token=***|--env=HF_TOKEN=***"),
            ("-c|run --token abc --secret 'a b' -v", "-c|run --token *** --secret '***' -v"),
            (r#"{"api_key": "abc", "n": 1}"#, r#"{"api_key": "***", "n": 1}"#),
            (r#"-c|login(token='abc')"#, r#"-c|login(token='***')"#),
            (
                r#"-c|env["HF_TOKEN"]="abc"; f(token=b"c")"#,
                r#"-c|env["HF_TOKEN"]="***"; f(token=b"***")"#,
            ),
            (r#"{"api_keys": ["a", "b"], "n": 1}"#, r#"{"api_keys": [***], "n": 1}"#),
            (
                r#"["--token", "abc", "--use-auth", "--n"]"#,
                r#"["--token", "***", "--use-auth", "--n"]"#,
            ),
            (r#"{"password": "a\"b", "n": 1}"#, r#"{"password": "***", "n": 1}"#),
            ("-H|Authorization: Bearer abc", "-H|Authorization:***"),
            ("curl -H 'Authorization: Bearer abc' x", "curl -H 'Authorization: ***' x"),
            ("--db=postgres://me:p@ss@host:5432/db", "--db=postgres://me:***@host:5432/db"),
            ("s3://id:a/b@bucket|redis://:é@host", "s3://id:***@bucket|redis://:***@host"),
            ("git+https://ghp_abc@host/repo@main", "git+https://***@host/repo@main"),
            ("https://host/x?sig=abc&v=2&token=d", "https://host/x?sig=***&v=2&token=***"),
        ] {
            assert_eq!(masked(line), expected);
        }
    }

    #[test]
    fn ordinary_arguments_are_kept() {
        for line in [
            "serve|--max-tokens|100|--tokenizer=llama|--token-budget|5|--bypass|x",
            "--num-key-value-heads=8|--token-file|/run/token|token|ring||é",
            "--use-auth-token|--steps|3|--password=",
            "-c|run --use-auth-token --steps 3",
            "tcp://host:29500/a@b|ssh://git@host/repo|http://[::1]:80/a@b|file:///a:b@c",
        ] {
            assert_eq!(masked(line), line);
        }
    }
}
