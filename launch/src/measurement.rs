//! What the launcher tells the recorder to measure. The launcher has already read the user's files
//! and compiled their pattern, so that the traced process needs no parser for either.

use std::fmt::Write;

/// Counters or a thread trace, and which kernels get it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measurement {
    /// What is measured.
    pub measured: Measured,
    /// Which kernels, by name.
    pub filter: Option<NameFilter>,
    /// How many of those in each process.
    pub max_kernels: u64,
    /// An earlier pass has traced the program, so this one records nothing but its counters.
    pub repeated: bool,
}

/// What is measured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measured {
    /// Names, and the definitions that they need.
    Counters(Vec<String>, String),
    /// The compute unit, the SIMDs, the mask of shader engines and the buffer's bytes.
    ThreadTrace([u32; 4]),
}

/// A regular expression as a state machine. It starts in state 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameFilter {
    /// For each byte, the column of `states` that it takes.
    pub columns: Vec<u32>,
    /// For each state: whether a name that ends there matches (1 or 0), then the next states.
    pub states: Vec<Vec<u32>>,
}

impl NameFilter {
    /// Whether the expression occurs in `name`.
    pub fn matches(&self, name: &[u8]) -> bool {
        let step = |state: &Vec<u32>, &byte: &u8| {
            let next = state.get(1 + *self.columns.get(usize::from(byte))? as usize)?;
            self.states.get(*next as usize)
        };
        let last = self.states.first().and_then(|start| name.iter().try_fold(start, step));
        last.is_some_and(|state| state.first() == Some(&1))
    }
}

fn joined(numbers: &[u32]) -> String {
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

fn numbers(text: &str) -> Option<Vec<u32>> {
    text.split(',').map(|number| number.parse().ok()).collect()
}

impl Measurement {
    /// The value of [`variable::MEASURE`](crate::variable::MEASURE).
    pub fn encode(&self) -> String {
        let mut text = format!("{}\n{}\n", self.max_kernels, self.repeated);
        if let Some(filter) = &self.filter {
            let rows = std::iter::once(&filter.columns).chain(&filter.states);
            text += &rows.map(|row| joined(row)).collect::<Vec<_>>().join(" ");
        }
        let _ = match &self.measured {
            Measured::Counters(names, definitions) => {
                write!(text, "\ncounters\n{}\n{definitions}", names.join(","))
            }
            Measured::ThreadTrace(options) => write!(text, "\ntrace\n{}", joined(options)),
        };
        text
    }

    /// The reverse of [`Measurement::encode`].
    pub fn decode(text: &str) -> Option<Self> {
        let mut lines = text.splitn(6, '\n');
        let max_kernels = lines.next()?.parse().ok()?;
        let repeated = lines.next()?.parse().ok()?;
        let rows: Option<Vec<_>> = lines.next()?.split_whitespace().map(numbers).collect();
        let mut rows = rows?.into_iter();
        let filter = rows.next().map(|columns| NameFilter { columns, states: rows.collect() });
        let measured = match (lines.next()?, lines.next()?) {
            ("counters", names) => Measured::Counters(
                names.split(',').map(String::from).collect(),
                lines.next()?.into(),
            ),
            ("trace", options) => Measured::ThreadTrace(numbers(options)?.try_into().ok()?),
            _ => return None,
        };
        Some(Self { measured, filter, max_kernels, repeated })
    }
}
