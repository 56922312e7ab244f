//! Compiling `--kernel-regex` into the table that the recorder walks.

use anyhow::{Result, anyhow};
use regex_automata::Anchored;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use ringtrace_launch::NameFilter;
use std::collections::HashMap;
use std::error::Error;

const MAX_BYTES: usize = 1 << 20;

pub(super) fn compile(pattern: &str) -> Result<NameFilter> {
    let limits = dense::Config::new().start_kind(StartKind::Unanchored);
    let limits = limits.dfa_size_limit(Some(MAX_BYTES)).determinize_size_limit(Some(MAX_BYTES));
    let built = dense::Builder::new()
        .configure(limits)
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .thompson(thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_BYTES)))
        .build(pattern);
    let machine = built.map_err(|error| {
        let cause = std::iter::successors(Some(&error as &dyn Error), |&it| it.source()).last();
        // The parser's last line says what is wrong, and the others draw the pattern.
        let cause = cause.map(ToString::to_string).unwrap_or_default();
        let cause = cause.lines().last().unwrap_or("").trim_start_matches("error: ");
        anyhow!("--kernel-regex is wrong or too complex ({cause}); `\\` makes a sign plain text")
    })?;

    let classes = machine.byte_classes();
    let examples: Vec<u8> = classes.representatives(..=255).filter_map(|it| it.as_u8()).collect();
    let start = machine.start_state(&start::Config::new().anchored(Anchored::No))?;
    let mut found = vec![start];
    let mut numbers = HashMap::from([(start, 0)]);
    let mut states = Vec::new();
    while let Some(&state) = found.get(states.len()) {
        // A name that has matched stays matched, whatever follows.
        let matched = machine.is_match_state(state);
        let mut row =
            vec![(matched || machine.is_match_state(machine.next_eoi_state(state))).into()];
        for &byte in &examples {
            let next = if matched { state } else { machine.next_state(state, byte) };
            row.push(*numbers.entry(next).or_insert_with(|| {
                found.push(next);
                found.len() as u32 - 1
            }));
        }
        states.push(row);
    }
    Ok(NameFilter { columns: (0..=255).map(|byte| classes.get(byte).into()).collect(), states })
}

#[cfg(test)]
mod tests {
    use super::compile;

    #[test]
    fn a_pattern_matches_anywhere_unless_it_is_anchored() {
        let names = ["gemm", "my_gemm_2", "GEMM", "gem", "ns::add<float>(int*)", ""];
        for (pattern, expected) in [
            ("gemm", "110000"),
            ("^gemm$", "100000"),
            ("(?i)^gemm", "101000"),
            (r"_\d$|\badd<", "010010"),
            ("", "111111"),
        ] {
            let filter = compile(pattern).unwrap();
            let verdict = |name: &str| if filter.matches(name.as_bytes()) { '1' } else { '0' };
            assert_eq!(String::from_iter(names.map(verdict)), expected, "{pattern}");
        }
    }

    #[test]
    fn a_bad_or_huge_pattern_is_refused() {
        assert!(compile("add(").unwrap_err().to_string().contains("unclosed group"));
        assert!(compile("a.{40}b").unwrap_err().to_string().contains("limit"));
    }
}
