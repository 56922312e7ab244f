//! What the launcher tells the recorder to measure. The launcher has already read the user's files
//! and checked their patterns.

use crate::NumberSet;
use ringtrace_demangle::Spelling;

/// Counters or a thread trace, and which kernels get it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measurement {
    /// What is measured.
    pub measured: Measured,
    /// Which kernels.
    pub kernels: KernelChoice,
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

/// What a launch must satisfy to be measured. An empty pattern asks nothing, and nor does the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelChoice {
    /// A pattern that the kernel's name matches, mangled or not.
    pub pattern: String,
    /// One that it matches in `spelling`.
    pub include: String,
    /// One that it does not match in `spelling`.
    pub exclude: String,
    /// That of the names which the user will see.
    pub spelling: Spelling,
    /// Its number among that kernel's launches on that GPU, from 1.
    pub iterations: NumberSet,
    /// Its number among all launches of its process, from 0.
    pub launches: NumberSet,
    /// Its GPU's number in its process.
    pub gpus: NumberSet,
    /// How many such launches in each process.
    pub max: Option<u64>,
}

const SPELLINGS: [Spelling; 4] =
    [Spelling::Whole, Spelling::Brief, Spelling::Base, Spelling::Mangled];

impl Measurement {
    /// The value of [`variable::MEASURE`](crate::variable::MEASURE). Each field is its length, a colon
    /// and its text, since definitions and patterns may hold any character.
    pub fn encode(&self) -> String {
        let Self { measured, kernels, repeated } = self;
        let (what, list, definitions) = match measured {
            Measured::Counters(names, definitions) => ("counters", names.join(","), &**definitions),
            Measured::ThreadTrace(options) => {
                ("trace", options.map(|it| it.to_string()).join(","), "")
            }
        };
        let fields: [&str; 12] = [
            what,
            &list,
            definitions,
            &repeated.to_string(),
            &kernels.pattern,
            &kernels.include,
            &kernels.exclude,
            &format!("{:?}", kernels.spelling),
            &kernels.iterations.to_string(),
            &kernels.launches.to_string(),
            &kernels.gpus.to_string(),
            &kernels.max.map(|max| max.to_string()).unwrap_or_default(),
        ];
        fields.map(|field| format!("{}:{field}", field.len())).concat()
    }

    /// The reverse of [`Measurement::encode`].
    pub fn decode(mut text: &str) -> Option<Self> {
        let mut next = || {
            let (length, rest) = text.split_once(':')?;
            let (field, rest) = rest.split_at_checked(length.parse().ok()?)?;
            text = rest;
            Some(field)
        };
        let (what, list, definitions) = (next()?, next()?.split(','), next()?);
        let measured = match what {
            "counters" => Measured::Counters(list.map(String::from).collect(), definitions.into()),
            "trace" => {
                let options: Option<Vec<u32>> = list.map(|number| number.parse().ok()).collect();
                Measured::ThreadTrace(options?.try_into().ok()?)
            }
            _ => return None,
        };
        let repeated = next()?.parse().ok()?;
        let spelling = |name| SPELLINGS.into_iter().find(|it| format!("{it:?}") == name);
        let kernels = KernelChoice {
            pattern: next()?.into(),
            include: next()?.into(),
            exclude: next()?.into(),
            spelling: spelling(next()?)?,
            iterations: next()?.parse().ok()?,
            launches: next()?.parse().ok()?,
            gpus: next()?.parse().ok()?,
            max: next()?.parse().ok(),
        };
        Some(Self { measured, kernels, repeated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_patterns_and_definitions_survive_the_variable() {
        let counters =
            Measured::Counters(vec!["A".into(), "B".into()], "A = SQ:1\nB = A/é\n".into());
        let choice = KernelChoice {
            pattern: "/a\n|é,b".into(),
            include: "3:".into(),
            exclude: ":".into(),
            spelling: Spelling::Base,
            iterations: NumberSet(vec![1..=1, 3..=5]),
            launches: NumberSet(vec![2..=u64::MAX]),
            gpus: NumberSet(vec![0..=0]),
            max: Some(7),
        };
        for measured in [counters, Measured::ThreadTrace([1, 15, 3, 1 << 20])] {
            for kernels in [KernelChoice::default(), choice.clone()] {
                let sent = Measurement { measured: measured.clone(), kernels, repeated: true };
                assert_eq!(Measurement::decode(&sent.encode()), Some(sent));
            }
        }
        assert_eq!(Measurement::decode("8:counters1:A9:short"), None);
    }
}
