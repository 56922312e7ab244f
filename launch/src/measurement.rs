//! What the launcher tells the recorder to measure. The launcher has already read the user's files
//! and checked their pattern.

/// Counters or a thread trace, and which kernels get it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measurement {
    /// What is measured.
    pub measured: Measured,
    /// A regular expression that chooses kernels by name.
    pub pattern: Option<String>,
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

impl Measurement {
    /// The value of [`variable::MEASURE`](crate::variable::MEASURE): one field to a line, and then
    /// the definitions and the pattern, which may have lines of their own.
    pub fn encode(&self) -> String {
        let Self { measured, pattern, max_kernels, repeated } = self;
        let (what, list, definitions) = match measured {
            Measured::Counters(names, definitions) => ("counters", names.join(","), &**definitions),
            Measured::ThreadTrace(options) => {
                ("trace", options.map(|it| it.to_string()).join(","), "")
            }
        };
        let pattern = pattern.as_ref().map_or(String::new(), |pattern| format!("/{pattern}"));
        let length = definitions.len();
        format!("{max_kernels}\n{repeated}\n{what}\n{list}\n{length}\n{definitions}{pattern}")
    }

    /// The reverse of [`Measurement::encode`].
    pub fn decode(text: &str) -> Option<Self> {
        let lines: Vec<_> = text.splitn(6, '\n').collect();
        let [max_kernels, repeated, what, list, length, rest] = lines[..] else { return None };
        let (definitions, pattern) = rest.split_at_checked(length.parse().ok()?)?;
        let list = list.split(',');
        let measured = match what {
            "counters" => Measured::Counters(list.map(String::from).collect(), definitions.into()),
            "trace" => {
                let options: Option<Vec<u32>> = list.map(|number| number.parse().ok()).collect();
                Measured::ThreadTrace(options?.try_into().ok()?)
            }
            _ => return None,
        };
        Some(Self {
            measured,
            pattern: pattern.strip_prefix('/').map(String::from),
            max_kernels: max_kernels.parse().ok()?,
            repeated: repeated.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_pattern_and_definitions_survive_the_variable() {
        let counters =
            Measured::Counters(vec!["A".into(), "B".into()], "A = SQ:1\nB = A/é\n".into());
        for measured in [counters, Measured::ThreadTrace([1, 15, 3, 1 << 20])] {
            for pattern in [None, Some(""), Some("/a\n|é,b")] {
                let pattern = pattern.map(String::from);
                let sent = Measurement {
                    measured: measured.clone(),
                    pattern,
                    max_kernels: 7,
                    repeated: true,
                };
                assert_eq!(Measurement::decode(&sent.encode()), Some(sent));
            }
        }
        assert_eq!(Measurement::decode("1\nfalse\ncounters\nA\n9\nshort"), None);
    }
}
