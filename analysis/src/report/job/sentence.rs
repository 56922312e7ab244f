//! The words for collectives and hangs.

use super::culprits::{Reason, Wait, Who};
use super::ending::ThreadRow;
use super::members::{Series, Signature};
use crate::text::{demangled_briefly, duration, grouped, ranks_in_words, runs_of, shortened};
use ringtrace_trace::Kind;
use ringtrace_trace::kind::KINDS;
use ringtrace_trace::raw::wire;
use std::collections::{BTreeMap, BTreeSet};

const NAME_COLUMNS: usize = 60;
/// A sentence spells out this many waits, and this many reasons for each.
const MAX_WAITS: usize = 2;
const MAX_REASONS: usize = 3;

pub(super) fn operation_name(operation: u16) -> &'static str {
    let entry = KINDS.iter().find(|entry| entry.kind == Kind::COLLECTIVE);
    entry
        .and_then(|it| it.operations.get(usize::from(operation)))
        .unwrap_or(&"<unknown collective>")
}

/// Such as `AllReduce 7`, or `Recv 3 (0 to 1)` with the ranks of its communicator.
pub(super) fn transfer_name(operation: u16, series: Series, sequence: u64) -> String {
    match series {
        Series::Collectives => format!("{} {sequence}", operation_name(operation)),
        Series::Between(from, to) => {
            format!("{} {sequence} ({from} to {to})", operation_name(operation))
        }
    }
}

pub(super) fn kernel(symbol: &str) -> String {
    shortened(&demangled_briefly(symbol), NAME_COLUMNS)
}

/// Such as `AllReduce of 4,096 bytes`, with whatever else tells it from `other`.
pub(super) fn signature(own: Signature, other: Signature) -> String {
    let mut text = format!("{} of {} bytes", operation_name(own.operation), grouped(own.bytes));
    if let Some(data_type) = own.data_type.filter(|_| own.data_type != other.data_type) {
        text += &format!(" in {}", wire::Collective::element(data_type).0);
    }
    if let Some(root) = own.root.filter(|_| own.root != other.root) {
        text += &format!(" with root {root}");
    }
    text
}

/// The same for a kernel's symbol and grid.
pub(super) fn shape((symbol, grid): (&str, [u32; 3]), (other, _): (&str, [u32; 3])) -> String {
    if symbol != other {
        return kernel(symbol);
    }
    let items = grid.iter().fold(1u64, |items, &size| items.saturating_mul(size.into()));
    format!("{} work-items", grouped(items))
}

impl ThreadRow {
    /// Such as `step > save_checkpoint`.
    pub fn path(&self) -> String {
        let names: Vec<_> = self.ranges.iter().map(|name| shortened(name, NAME_COLUMNS)).collect();
        names.join(" > ")
    }
}

/// Its ranges, and then the outermost call that it has not left.
pub(super) fn place(row: &ThreadRow) -> String {
    match (row.path(), row.calls.first()) {
        (path, None) => path,
        (path, Some(call)) if path.is_empty() => call.name.clone(),
        (path, Some(call)) => format!("{path}, in {}", call.name),
    }
}

pub(super) fn clock_note(host: &str, error_ns: i64) -> String {
    let (amount, side) =
        (duration(error_ns.unsigned_abs()), if error_ns > 0 { "ahead" } else { "behind" });
    format!(
        "collectives show that the wall clock of {host} is {amount} {side}; waiting and hangs allow for that, but its other times do not"
    )
}

/// Such as `ranks 0,1,3-7`, and `is` or `are`.
fn subject(all: &BTreeSet<Who>) -> (String, &'static str) {
    let [mut ranks, mut pids, mut peers] = [(); 3].map(|()| BTreeSet::new());
    for who in all {
        match *who {
            Who::Rank(rank) => ranks.insert(rank),
            Who::Process(pid) => pids.insert(pid),
            Who::Peer(rank) => peers.insert(rank),
        };
    }
    let mut parts = Vec::new();
    if !ranks.is_empty() {
        parts.push(ranks_in_words(&ranks));
    }
    if !pids.is_empty() {
        parts.push(format!("PID{} {}", if pids.len() == 1 { "" } else { "s" }, runs_of(&pids)));
    }
    if !peers.is_empty() {
        parts.push(format!("its communicator's {}", ranks_in_words(&peers)));
    }
    (parts.join(" and "), if all.len() == 1 { "is" } else { "are" })
}

fn clause(all: &BTreeSet<Who>, reason: &Reason) -> String {
    let (who, is) = subject(all);
    match reason {
        Reason::Died { how, place: None } => format!("{who} {how}"),
        Reason::Died { how, place: Some(place) } => format!("{who} {how}, in {place}"),
        Reason::Disagrees { launched, instead_of } => {
            format!("{who} launched {launched} in place of {instead_of}")
        }
        Reason::Stuck(kernel) => format!("{who} {is} stuck in the kernel {kernel}"),
        Reason::NeverLaunched(None) => format!("{who} never launched it"),
        Reason::NeverLaunched(Some(place)) => {
            format!("{who} never launched it, and {is} in {place}")
        }
        Reason::Elsewhere => format!("{who} {is} held up in another collective"),
        Reason::Doubtful(doubt) if all.len() == 1 => {
            format!("the trace cannot tell about {who}, which {doubt}")
        }
        Reason::Doubtful(doubt) => {
            format!("the trace cannot tell about {who}, each of which {doubt}")
        }
        Reason::Missing => format!("{who} {is} not in the trace"),
    }
}

/// Such as `, from train.py:88`, or nothing.
fn origin(wait: &Wait, all: &BTreeSet<Who>) -> String {
    wait.site_of(all.iter().copied()).map(|line| format!(", from {line}")).unwrap_or_default()
}

/// `waits` are in the order of their importance.
pub(super) fn of_hang(waits: &[Wait], is_deadlock: bool) -> String {
    let mut clauses = Vec::new();
    let mut named = BTreeSet::new();
    let mut shown = 0;
    for wait in waits {
        // After the first, a wait must bring news.
        let is_news = match waits[0].cause() {
            Some(_) => wait.findings.iter().any(|it| it.is_to_blame && !named.contains(&it.who)),
            None => wait.inside.iter().any(|who| !named.contains(who)),
        };
        if shown == MAX_WAITS || (shown != 0 && !is_news) {
            continue;
        }
        shown += 1;
        if !wait.inside.is_empty() {
            let (who, is) = subject(&wait.inside);
            clauses.push(format!("{who} {is} in {}{}", wait.name, origin(wait, &wait.inside)));
            named.extend(&wait.inside);
        }
        let mut by_reason = BTreeMap::<_, BTreeSet<_>>::new();
        for finding in wait.findings.iter().filter(|it| it.reason != Reason::Elsewhere) {
            by_reason.entry(&finding.reason).or_default().insert(finding.who);
            named.insert(finding.who);
        }
        for (reason, all) in by_reason.iter().take(MAX_REASONS) {
            let origin = if reason.is_in_kernel() { origin(wait, all) } else { String::new() };
            clauses.push(clause(all, reason) + &origin);
        }
        let rest: BTreeSet<_> = by_reason.into_values().skip(MAX_REASONS).flatten().collect();
        if !rest.is_empty() {
            let (who, is) = subject(&rest);
            clauses.push(format!("{who} {is} not in it either"));
        }
    }
    let inside = waits.iter().flat_map(|wait| &wait.inside);
    let held_up =
        waits.iter().flat_map(|wait| &wait.findings).filter(|it| it.reason == Reason::Elsewhere);
    let rest: BTreeSet<_> = inside
        .chain(held_up.map(|it| &it.who))
        .filter(|who| !named.contains(who))
        .copied()
        .collect();
    if !rest.is_empty() {
        clauses.push(clause(&rest, &Reason::Elsewhere));
    }
    if is_deadlock {
        clauses.push(
            "each waits for ranks that are in another, so they launched them in different orders"
                .into(),
        );
    } else if waits.iter().all(|wait| wait.findings.is_empty()) {
        clauses.push("no rank in the trace is seen to hold it up".into());
    }
    clauses.join("; ")
}
