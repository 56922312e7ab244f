//! AMD's `config.yaml`, or `counter_defs.yaml`: the list of ROCm 7, and the map that came before it.

use anyhow::{Context, Result, bail, ensure};
use ringtrace_aql::counters::{Definitions, Expression, Source};
use std::collections::HashMap;
use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, Yaml, YamlLoader};

const MAX_NESTING: usize = 32;
/// Of a document with its aliases written out, in nodes and bytes of text.
const MAX_EXPANDED: usize = 8 << 20;

/// Whether the first line that says anything is no line of ringtrace's own form.
pub(super) fn is_yaml(text: &str) -> bool {
    let mut lines = text.lines().map(|line| line.split('#').next().unwrap_or("").trim());
    let first = lines.find(|line| !line.is_empty());
    first.is_some_and(|line| !line.contains('=') && !line.starts_with('['))
}

/// A definition that could not be read.
pub(super) struct Fault {
    pub(super) error: anyhow::Error,
    /// Whether it is for the architecture that was asked for.
    pub(super) is_wanted: bool,
}

/// Adds the definitions for one architecture, and checks those of all.
pub(super) fn read(text: &str, definitions: &mut Definitions) -> Result<Vec<Fault>> {
    let mut faults = Vec::new();
    let documents = load(text)?;
    let root = documents.first().unwrap_or(&Yaml::Null);
    if let Some(counters) = root["rocprofiler-sdk"]["counters"].as_vec() {
        for counter in counters {
            let variants = list(&counter["definitions"]).iter().map(|variant| {
                (list(&variant["architectures"]).iter().filter_map(Yaml::as_str).collect(), variant)
            });
            faults.extend(add(definitions, &counter["name"], counter, variants.collect())?);
        }
        return Ok(faults);
    }
    let Some(counters) = root.as_hash() else {
        bail!("it is not in the form of ROCm's config.yaml or counter_defs.yaml")
    };
    for (name, counter) in counters.iter().filter(|(_, counter)| counter.as_hash().is_some()) {
        let variants = counter["architectures"].as_hash().into_iter().flatten();
        let variants = variants
            .map(|(names, variant)| (names.as_str().unwrap_or("").split('/').collect(), variant));
        faults.extend(add(definitions, name, counter, variants.collect())?);
    }
    Ok(faults)
}

fn list(node: &Yaml) -> &[Yaml] {
    node.as_vec().map_or(&[], Vec::as_slice)
}

fn add(
    definitions: &mut Definitions,
    name: &Yaml,
    counter: &Yaml,
    variants: Vec<(Vec<&str>, &Yaml)>,
) -> Result<Vec<Fault>> {
    let name = name.as_str().context("a counter has no name")?;
    ensure!(!variants.is_empty(), "{name} is defined for no architecture");
    let mut faults = Vec::new();
    for (architectures, variant) in variants {
        let is_wanted = architectures.contains(&definitions.architecture());
        let description = variant["description"].as_str().or(counter["description"].as_str());
        let added = source(variant).and_then(|source| {
            if is_wanted {
                definitions.add(name, description.unwrap_or(""), source)?;
            }
            Ok(())
        });
        if let Err(error) = added {
            faults.push(Fault {
                error: error.context(format!("the definition of {name}")),
                is_wanted,
            });
        }
    }
    Ok(faults)
}

fn source(variant: &Yaml) -> Result<Source> {
    let text = |key: &str| match &variant[key] {
        Yaml::String(text) | Yaml::Real(text) if !text.is_empty() => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        _ => None,
    };
    Ok(match (text("expression"), text("block"), text("event")) {
        (Some(expression), ..) => Source::Derived(Expression::parse(&expression)?),
        (None, Some(block), Some(event)) => Source::parse(&format!("{block}:{event}"))?,
        _ => bail!("it needs an expression, or a block and an event"),
    })
}

/// The documents in any YAML file that is within the limits.
pub(crate) fn load(text: &str) -> Result<Vec<Yaml>> {
    check_size(text)?;
    Ok(YamlLoader::load_from_str(text)?)
}

/// The loader recurses, and copies whatever an alias names.
fn check_size(text: &str) -> Result<()> {
    let mut parser = Parser::new_from_str(text);
    let mut total = 0;
    let mut open = Vec::new();
    let mut anchors = HashMap::new();
    loop {
        match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, total));
                total += 1;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                anchors.extend(open.pop().map(|(anchor, before)| (anchor, total - before)));
            }
            Event::Scalar(text, _, anchor, _) => {
                anchors.insert(anchor, 1 + text.len());
                total += 1 + text.len();
            }
            Event::Alias(anchor) => total += anchors.get(&anchor).unwrap_or(&1),
            _ => {}
        }
        ensure!(open.len() <= MAX_NESTING, "it nests more than {MAX_NESTING} deep");
        ensure!(total <= MAX_EXPANDED, "it holds more than {} MiB", MAX_EXPANDED >> 20);
    }
}
