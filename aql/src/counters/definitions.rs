//! The counters of one architecture, and the plain text that describes them.
//!
//! ```text
//! [gfx90a gfx942]
//! SQ_WAVES = SQ:4   # A block and its event, then the description.
//! WAVES_PER_UNIT = reduce(SQ_WAVES, sum) / cu_count
//! ```
//!
//! Lines above the first heading are for every architecture. A later line replaces an earlier one.

use super::Shape;
use super::expression::{Expression, Step, is_name};
use crate::Error;
use std::collections::{BTreeMap, BTreeSet};

const BUILT_IN: &str = include_str!("built_in.txt");

/// How deep derived counters may refer to one another.
const MAX_DEPTH: usize = 32;

/// What one of the hardware's counter registers is set to count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    /// Such as `SQ`.
    pub block: String,
    /// Its number in that block.
    pub id: u32,
    /// 0, or aqlprofile's mode of adding the event up over time.
    pub accumulate: u32,
}

/// Where a counter's values come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// A register.
    Hardware(Event),
    /// Other counters.
    Derived(Expression),
}

impl Source {
    /// Reads `BLOCK:EVENT` or an expression.
    pub fn parse(text: &str) -> Result<Self, Error> {
        match text.split_once(':').map(|(block, id)| (block.trim(), id.trim())) {
            Some((block, id)) if is_name(block) => {
                let not_a_number = |_| Error(format!("the event {id:?} is not a whole number"));
                let id = id.parse().map_err(not_a_number)?;
                Ok(Self::Hardware(Event { block: block.into(), id, accumulate: 0 }))
            }
            _ => Expression::parse(text).map(Self::Derived),
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Hardware(event) => write!(f, "{}:{}", event.block, event.id),
            Self::Derived(expression) => f.write_str(expression.text()),
        }
    }
}

/// A counter's definition.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Counter {
    pub name: String,
    pub description: String,
    pub source: Source,
}

/// Its line in the plain text.
impl std::fmt::Display for Counter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} = {} # {}", self.name, self.source, self.description)
    }
}

/// The counters of one architecture.
#[derive(Clone, Debug)]
pub struct Definitions {
    architecture: String,
    counters: BTreeMap<String, Counter>,
}

impl Definitions {
    /// The few that ringtrace knows by itself, if any.
    pub fn built_in(architecture: &str) -> Self {
        let mut all = Self { architecture: architecture.into(), counters: BTreeMap::new() };
        all.read(BUILT_IN).expect("the built-in definitions are well formed");
        all
    }

    /// Such as `gfx90a`.
    pub fn architecture(&self) -> &str {
        &self.architecture
    }

    /// Adds those definitions of a plain text that are for this architecture, and checks them all.
    pub fn read(&mut self, text: &str) -> Result<(), Error> {
        let mut applies = true;
        for (number, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            self.read_line(line, &mut applies)
                .map_err(|error| Error(format!("line {}: {error}", number + 1)))?;
        }
        Ok(())
    }

    fn read_line(&mut self, line: &str, applies: &mut bool) -> Result<(), Error> {
        let (line, description) = line.split_once('#').unwrap_or((line, ""));
        let line = line.trim();
        if let Some(heading) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let mut named = heading.split([' ', '\t', ',']);
            *applies = named.any(|name| name.eq_ignore_ascii_case(&self.architecture));
        } else if let Some((name, source)) = line.split_once('=') {
            let source = Source::parse(source)?;
            if *applies {
                self.add(name.trim(), description, source)?;
            }
        } else if !line.is_empty() {
            let forms = "NAME = BLOCK:EVENT, NAME = EXPRESSION or [ARCHITECTURES]";
            return Err(Error(format!("expected {forms}")));
        }
        Ok(())
    }

    /// Adds a counter, in place of any of that name.
    pub fn add(&mut self, name: &str, description: &str, source: Source) -> Result<(), Error> {
        if !is_name(name) {
            return Err(Error(format!("{name:?} is no name: use letters, digits and `_`")));
        }
        let words = description.split(|next: char| next.is_whitespace() || next.is_control());
        let description = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        self.counters.insert(name.into(), Counter { name: name.into(), description, source });
        Ok(())
    }

    /// Every counter, by name.
    pub fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.counters.values()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Counter> {
        self.counters.get(name)
    }

    /// The counter that somebody means by `name`, in whatever letter case.
    pub fn find(&self, name: &str) -> Result<&Counter, Error> {
        let mut alike = self.counters().filter(|other| other.name.eq_ignore_ascii_case(name));
        match (self.get(name), alike.next(), alike.next()) {
            (Some(counter), ..) | (None, Some(counter), None) => Ok(counter),
            (None, Some(one), Some(other)) => Err(Error(format!(
                "{name:?} could be {} or {}: write it in the right letter case",
                one.name, other.name
            ))),
            (None, None, _) => Err(self.unknown(name)),
        }
    }

    fn unknown(&self, name: &str) -> Error {
        let name: String = name.chars().take(80).collect();
        let distance = |counter: &Counter| edit_distance(name.as_bytes(), counter.name.as_bytes());
        let nearest = self.counters().map(|counter| (distance(counter), &counter.name)).min();
        let suggestion = match nearest {
            Some((distance, near)) if distance <= name.len().div_ceil(2) => {
                format!("did you mean {near}? ")
            }
            _ => String::new(),
        };
        Error(format!(
            "{} has no counter {name:?}: {suggestion}`ringtrace counters` lists them",
            self.architecture
        ))
    }

    /// `counter` and all that it is derived from, each after those that it needs.
    pub fn ingredients<'a>(&'a self, counter: &'a Counter) -> Result<Vec<&'a Counter>, Error> {
        let mut found = Vec::new();
        self.visit(counter, 0, &mut BTreeSet::new(), &mut found).map(|()| found)
    }

    fn visit<'a>(
        &'a self,
        counter: &'a Counter,
        depth: usize,
        done: &mut BTreeSet<&'a str>,
        found: &mut Vec<&'a Counter>,
    ) -> Result<(), Error> {
        let name = counter.name.as_str();
        if done.contains(name) {
            return Ok(());
        }
        if depth > MAX_DEPTH {
            let why = format!("refers to itself, or through more than {MAX_DEPTH} others");
            return Err(Error(format!("the definition of {name} {why}")));
        }
        for step in steps(counter) {
            let (Step::Name(used) | Step::Accumulate(used, _)) = step else { continue };
            if let Some(used) = self.get(used) {
                self.visit(used, depth + 1, done, found)?;
            } else if Shape::nominal("").constant(used).is_none() {
                return Err(Error(format!("{name} cannot be derived: {}", self.unknown(used))));
            }
        }
        done.insert(name);
        found.push(counter);
        Ok(())
    }

    /// The registers that must count together for `counter` to have a value.
    pub fn events(&self, counter: &Counter) -> Result<BTreeSet<Event>, Error> {
        let mut events = BTreeSet::new();
        for ingredient in self.ingredients(counter)? {
            if let Source::Hardware(event) = &ingredient.source {
                events.insert(event.clone());
            }
            for step in steps(ingredient) {
                if let Step::Accumulate(level, mode) = step {
                    events.insert(self.accumulated(level, *mode)?);
                }
            }
        }
        Ok(events)
    }

    pub(super) fn accumulated(&self, name: &str, accumulate: u32) -> Result<Event, Error> {
        match self.get(name).map(|counter| &counter.source) {
            Some(Source::Hardware(event)) if event.block == "SQ" => {
                Ok(Event { accumulate, ..event.clone() })
            }
            _ => Err(Error(format!("accumulate takes a counter of the SQ block, not {name}"))),
        }
    }
}

fn steps(counter: &Counter) -> &[Step] {
    match &counter.source {
        Source::Hardware(_) => &[],
        Source::Derived(expression) => &expression.steps,
    }
}

/// Levenshtein's, blind to letter case.
fn edit_distance(one: &[u8], other: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=other.len()).collect();
    for letter in one {
        let mut diagonal = row[0];
        row[0] += 1;
        for (at, against) in other.iter().enumerate() {
            let replaced = diagonal + usize::from(!letter.eq_ignore_ascii_case(against));
            diagonal = row[at + 1];
            row[at + 1] = replaced.min(row[at] + 1).min(diagonal + 1);
        }
    }
    row[other.len()]
}
