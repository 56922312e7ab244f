//! Where each process's files go: `-d` and `-o`, with their placeholders filled in.

use super::flags::Flags;
use anyhow::{Result, anyhow};
use regex_lite::{Captures, Regex};
use ringtrace_trace::{ProcessInfo, rank_from_environment};
use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Its first group that takes part is a variable's name, or else a key.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "argv|argt|args|tag|hostname|pid|ppid|pgid|psid|psize|job|rank|size|nid|cwd|\
                launch_date|launch_time";
    let variables = r"%(?:env|ENV)\{(\w+)\}%|\$(?:env|ENV)\{(\w+)\}|%q\{(\w+)\}";
    let argument = r"[%{](arg\d+)[%}]([-/_]*)";
    Regex::new(&format!(r"{variables}|%({keys})%|\{{({keys})\}}|%([hpjrs])|{argument}"))
        .expect("the pattern is tested")
});

/// The groups of [`PLACEHOLDER`] up to this one are names of variables.
const LAST_VARIABLE_GROUP: usize = 3;
/// What follows an argument, and is left out with one that is not there.
const SEPARATOR_GROUP: usize = 8;

const SIZE_VARIABLES: [&str; 6] = [
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MPI_SIZE",
    "SLURM_NTASKS",
];

pub(super) struct Paths {
    directory: PathBuf,
    file: PathBuf,
    /// `directory`, without the pass's folder.
    asked_directory: PathBuf,
    pass: PathBuf,
    rank_variable: Option<String>,
    size_variables: Vec<String>,
    launch_date: String,
    launch_time: String,
}

/// A process, and how many share its parent.
type Member<'a> = (&'a ProcessInfo, usize);

impl Paths {
    pub(super) fn new(flags: &Flags, pass: Option<&str>) -> Result<Self> {
        // Every pass has the same.
        static LAUNCH: LazyLock<chrono::DateTime<chrono::Local>> =
            LazyLock::new(chrono::Local::now);
        let stamp = |variable: &str, default: &str| {
            let format = std::env::var(variable).unwrap_or(default.into());
            let mut text = String::new();
            write!(text, "{}", LAUNCH.format(&format))
                .map_err(|_| anyhow!("{variable} is no format of strftime's, such as {default}"))?;
            anyhow::Ok(text)
        };
        let pass = PathBuf::from(pass.unwrap_or_default());
        Ok(Self {
            directory: flags.output_directory.components().chain(pass.components()).collect(),
            file: flags.output_file.clone(),
            asked_directory: flags.output_directory.clone(),
            pass,
            rank_variable: flags.mpi_world_rank_variable.clone(),
            size_variables: match &flags.mpi_world_size_variable {
                Some(name) => vec![name.clone()],
                None => SIZE_VARIABLES.map(String::from).into(),
            },
            launch_date: stamp("ROCPROF_DATE_FORMAT", "%F")?,
            launch_time: stamp("ROCPROF_TIME_FORMAT", "%F_%H.%M")?,
        })
    }

    /// With its placeholders still in it.
    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    /// How a process's files begin.
    pub(super) fn prefix(&self, process: &ProcessInfo, all: &[&ProcessInfo]) -> PathBuf {
        let family = |it: &ProcessInfo| (it.parent_pid, it.launch.clone());
        let siblings = all.iter().filter(|other| family(other) == family(process)).count();
        let fill = |path: &Path| self.fill(path.as_os_str(), Some((process, siblings)));
        fill(&self.directory).unwrap_or_default().join(fill(&self.file).unwrap_or_default())
    }

    /// As much of the folder as is known before the program runs.
    pub(super) fn known_folder(&self) -> PathBuf {
        let known = self.asked_directory.iter().map_while(|part| self.fill(part, None));
        let folder: PathBuf = known.chain([self.pass.clone()]).collect();
        folder.strip_prefix(".").unwrap_or(&folder).into()
    }

    /// Those that each process must note, since its own may differ from the launcher's.
    pub(super) fn variables(&self) -> Vec<String> {
        let mut names: Vec<_> = self.rank_variable.iter().cloned().collect();
        for path in [&self.directory, &self.file] {
            for found in PLACEHOLDER.captures_iter(path.to_str().unwrap_or_default()) {
                match first_group(&found) {
                    (..=LAST_VARIABLE_GROUP, name) => names.push(name.into()),
                    (_, "size" | "s") => names.extend(self.size_variables.iter().cloned()),
                    _ => {}
                }
            }
        }
        names
    }

    /// That of a process, or of the launcher.
    pub(super) fn rank(&self, process: Option<&ProcessInfo>) -> Option<u32> {
        match (&self.rank_variable, process) {
            (Some(name), _) => variable(name, process)?.parse().ok(),
            (None, Some(process)) => process.rank,
            (None, None) => rank_from_environment(),
        }
    }

    /// With no process, it is `None` if it would depend on the process.
    fn fill(&self, path: &OsStr, member: Option<Member<'_>>) -> Option<PathBuf> {
        let Some(text) = path.to_str() else { return Some(path.into()) };
        let mut is_known = true;
        let filled = PLACEHOLDER.replace_all(text, |found: &Captures<'_>| {
            let value = match first_group(found) {
                (..=LAST_VARIABLE_GROUP, name) => {
                    variable(name, member.map(|it| it.0)).map(|value| {
                        value.trim_start_matches(['\t', ' ', '/']).replace(['\t', ' ', '/'], "_")
                    })
                }
                (_, key) => self.value(key, member),
            };
            is_known &= value.is_some() || member.is_some();
            let separator = found.get(SEPARATOR_GROUP).map_or("", |it| it.as_str());
            value.map_or(String::new(), |value| value + separator)
        });
        is_known.then(|| filled.as_ref().into())
    }

    fn value(&self, key: &str, member: Option<Member<'_>>) -> Option<String> {
        let process = member.map(|(process, _)| process);
        Some(match key {
            "hostname" | "h" => process.map_or_else(host_name, |it| it.host.clone()),
            "job" | "j" => std::env::var("SLURM_JOB_ID").unwrap_or("0".into()),
            "cwd" => std::env::current_dir().ok()?.to_str()?.into(),
            "launch_date" => self.launch_date.clone(),
            "launch_time" => self.launch_time.clone(),
            "pgid" => rustix::process::getpgrp().as_raw_nonzero().to_string(),
            "psid" => rustix::process::getsid(None).ok()?.as_raw_nonzero().to_string(),
            "rank" | "r" => self.rank(process).or(process.map(|_| 0))?.to_string(),
            "nid" => self.rank(process).or(process.map(|it| it.pid))?.to_string(),
            "size" | "s" => {
                let size = self.size_variables.iter().find_map(|name| variable(name, process));
                size.or(process.map(|_| "1".into()))?
            }
            "pid" | "p" => process?.pid.to_string(),
            "ppid" => process?.parent_pid.to_string(),
            "psize" => member?.1.to_string(),
            _ => of_command(key, &process?.command)?,
        })
    }
}

fn first_group<'a>(found: &Captures<'a>) -> (usize, &'a str) {
    let mut groups = found.iter().enumerate().skip(1);
    groups.find_map(|(number, group)| Some((number, group?.as_str()))).unwrap_or_default()
}

fn variable(name: &str, process: Option<&ProcessInfo>) -> Option<String> {
    let own = process.and_then(|process| process.variable(name));
    own.map(String::from).or_else(|| std::env::var(name).ok())
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

fn of_command(key: &str, command: &[String]) -> Option<String> {
    let tidy = |word: &String| {
        word.trim().replace('/', "_").trim_start_matches('.').trim_start_matches('_').to_owned()
    };
    let words: Vec<_> = command.iter().map(tidy).collect();
    let tag = command.first()?.rsplit('/').next()?;
    Some(match key {
        "tag" => tag.into(),
        "argv" => words.join("_"),
        "args" => words[1..].join("_"),
        "argt" => format!("{tag}{}", words[1..].join("_")),
        _ => words.get(key.strip_prefix("arg")?.parse::<usize>().ok()?)?.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rocprofv3::flags::Parsed;

    fn paths(directory: &str, file: &str) -> Paths {
        let words = ["-d", directory, "-o", file].map(Into::into);
        Paths::new(&Parsed::from_words(&words).unwrap().flags, Some("pass_2")).unwrap()
    }

    #[test]
    fn placeholders_are_those_of_the_process() {
        let mut process = ProcessInfo::default();
        process.host = "node".into();
        process.pid = 71;
        process.rank = Some(3);
        process.command = ["./bin/app", "-n", "in/a"].map(String::from).into();
        process.keep_variables(&["SLOT=/a b".into(), "WORLD_SIZE=8".into()]);
        for (file, name) in [
            ("%hostname%/%pid%", "node/71"),
            ("%r_%p.%h{rank}of%size%", "3_71.node3of8"),
            ("%env{SLOT}%-$ENV{SLOT}-%q{SLOT}-%q{NOT_SET}", "a_b-a_b-a_b-"),
            ("%tag%_%arg2%_%arg7%_%argt%", "app_in_a_app-n_in_a"),
            ("%argv%", "bin_app_-n_in_a"),
            ("100%{other}%x%", "100%{other}%x%"),
        ] {
            assert_eq!(
                paths("out", file).prefix(&process, &[]),
                Path::new("out/pass_2").join(name)
            );
        }
        assert_eq!(paths("%q{A}", "%env{B}%%pid%").variables(), ["A", "B"]);
    }

    #[test]
    fn the_trace_goes_above_what_depends_on_the_process() {
        assert_eq!(
            paths("/out/%h/%pid%/x", "a").known_folder(),
            Path::new("/out").join(host_name()).join("pass_2")
        );
        assert_eq!(paths(".", "a").known_folder(), Path::new("pass_2"));
    }
}
