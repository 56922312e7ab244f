//! The jobs in the file of `-i`. A job's keys are the names of flags, so it becomes words that are
//! parsed with the command line.

use super::flags;
use crate::counters::input::{self, CounterList};
use crate::counters::yaml;
use crate::say;
use anyhow::{Context, Result, bail, ensure};
use clap::Command;
use ringtrace_launch::KernelChoice;
use serde_json::{Map, Value};
use std::ffi::OsString;
use std::path::Path;
use yaml_rust2::Yaml;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Job {
    pub(super) words: Vec<OsString>,
    /// Its `pmc`, if it has one. A text file's may be empty.
    pub(super) counters: Option<Vec<String>>,
    /// A text file's filters.
    pub(super) kernels: KernelChoice,
    /// Its files' folder is called this and its number.
    pub(super) stem: &'static str,
}

/// At least one. As in rocprofv3, the file's extension tells its format.
pub(super) fn read(path: &Path) -> Result<Vec<Job>> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let jobs = input::read_text(path).and_then(|text| parse(&text, &extension));
    jobs.with_context(|| format!("cannot use {}", path.display()))
}

fn parse(text: &str, extension: &str) -> Result<Vec<Job>> {
    let document = match extension {
        "json" => serde_json::from_str(text).context("it is not JSON")?,
        "yaml" | "yml" => {
            let mut documents = yaml::load(text).context("it is not YAML")?;
            documents.retain(|document| !document.is_null());
            ensure!(documents.len() <= 1, "it has several documents: put all jobs in one list");
            documents.first().map_or(Value::Null, to_json)
        }
        _ => {
            let CounterList { lines, kernels } = CounterList::parse(text)?;
            let job = |counters| Job {
                counters: Some(counters),
                kernels: kernels.clone(),
                stem: "pmc_",
                ..Job::default()
            };
            return Ok(lines.into_iter().map(job).collect());
        }
    };
    let jobs = document["jobs"].as_array().filter(|jobs| !jobs.is_empty());
    let jobs = jobs.context("it needs the key `jobs`, with a list of at least one job")?;
    let command = flags::command();
    let convert = |(job, number)| to_job(job, &command).with_context(|| format!("job {number}"));
    jobs.iter().zip(1..).map(convert).collect()
}

fn to_json(node: &Yaml) -> Value {
    match node {
        Yaml::Boolean(value) => (*value).into(),
        Yaml::Integer(value) => (*value).into(),
        Yaml::String(text) | Yaml::Real(text) => text.as_str().into(),
        Yaml::Array(items) => items.iter().map(to_json).collect(),
        Yaml::Hash(entries) => {
            let mut own: Map<_, _> = entries
                .iter()
                .map(|(key, it)| (texts(&to_json(key)).concat(), to_json(it)))
                .collect();
            // `<<: *other` takes the keys that this mapping lacks from others.
            let others = match own.remove("<<") {
                Some(Value::Array(others)) => others,
                other => other.into_iter().collect(),
            };
            for (key, value) in others.iter().filter_map(Value::as_object).flatten() {
                own.entry(key).or_insert_with(|| value.clone());
            }
            own.into()
        }
        Yaml::Null | Yaml::Alias(_) | Yaml::BadValue => Value::Null,
    }
}

/// A value as words. Lists within lists are flattened.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) if text.is_empty() => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        other => vec![other.to_string()],
    }
}

fn to_job(job: &Value, command: &Command) -> Result<Job> {
    let settings =
        job.as_object().context("it is no mapping of settings, such as `pmc: [SQ_WAVES]`")?;
    let mut job = Job { stem: "pass_", ..Job::default() };
    for (key, value) in settings {
        let values = texts(value);
        let long = key.trim().to_lowercase().replace('_', "-");
        match (long.as_str(), flags::find(command, &long)) {
            _ if values.is_empty() => {}
            ("pmc", _) => {
                let lists = value.as_array().into_iter().flatten().filter(|it| it.is_array());
                ensure!(lists.count() <= 1, "`pmc` holds several lists: make each a job");
                job.counters = Some(values.iter().flat_map(|list| input::names(list)).collect());
            }
            ("pmc-groups" | "pmc-group-interval", _) => {
                bail!(
                    "`{key}` has groups take turns in one run, which ringtrace cannot: make each a job"
                )
            }
            ("input" | "from-trace" | "help" | "version", _) | (_, None) => {
                say(format_args!("`{key}` is no setting of a job, and is ignored"));
            }
            (_, Some(flag)) if !flag.get_action().takes_values() => {
                ensure!(value.is_boolean(), "`{key}` must be true or false");
                if *value == true {
                    job.words.push(format!("--{long}").into());
                }
            }
            (_, Some(flag)) if flag.get_num_args().is_some_and(|it| it.max_values() > 1) => {
                job.words.push(format!("--{long}").into());
                job.words.extend(values.into_iter().map(OsString::from));
            }
            _ => {
                let is_pattern = long.ends_with("-regex");
                let value = values.join(if is_pattern { "|" } else { "," });
                job.words.push(format!("--{long}={value}").into());
            }
        }
    }
    Ok(job)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counters::input::decode;

    #[test]
    fn a_job_is_read_however_it_was_saved() {
        let words =
            ["--kernel-iteration-range", "1", "3-4", "--output-format", "csv", "--stats=true"];
        let wanted = [Job {
            words: words.map(OsString::from).into(),
            counters: Some(vec!["A".into(), "B".into()]),
            stem: "pass_",
            ..Job::default()
        }];
        let json = r#"{"jobs": [{"pmc": ["A", "B"], "kernel_iteration_range": [1, ["3-4"]],
            "output_format": ["csv"], "stats": true, "output_file": null}]}"#;
        let yaml = "---\nbase: &base {stats: true, output_format: json}\njobs:\n- <<: *base\n  \
            pmc: A B # two\n  output_format: csv\n  kernel_iteration_range: [1, [3-4]]\n  \
            kernel_exclude_regex: ''\n...\n";
        for (text, extension) in [(json, "json"), (json, "yml"), (yaml, "yaml")] {
            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for bytes in [text.as_bytes(), windows.as_bytes(), &wide] {
                assert_eq!(parse(&decode(bytes), extension).unwrap(), wanted);
            }
        }
    }

    #[test]
    fn a_file_that_cannot_be_followed_is_refused_with_the_cause() {
        for (text, extension, cause) in [
            ("", "yaml", "needs the key `jobs`"),
            ("jobs: [A]", "yaml", "job 1: it is no mapping"),
            ("jobs: [{}, {pmc_groups: [[A], [B]]}]", "yaml", "job 2: `pmc_groups`"),
            ("jobs: [{pmc: [[A], [B]]}]", "yaml", "several lists"),
            ("jobs: [{}]\n---\njobs: [{}]", "yaml", "several documents"),
            ("{\"jobs\": [{},]}", "json", "line 1"),
            ("jobs:\n- pmc: [A]", "txt", ".yaml"),
        ] {
            let error = format!("{:#}", parse(text, extension).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
