//! What the slowest instance spent more time on than the usual one.

use super::anatomy::{Anatomy, GpuWork, POLLING, Place, call_key, is_wait};
use super::{Cause, CauseKind};
use crate::intervals::{self, Interval};
use crate::text::{duration, grouped, size};

pub(super) fn of_kernel(name: &str, extra_ns: u64, [slowest, usual]: [u64; 2]) -> Cause {
    let detail = match slowest == usual {
        true => format!("with the same {} workgroups", grouped(usual)),
        false => format!("{} workgroups against {}", grouped(slowest), grouped(usual)),
    };
    Cause::new(CauseKind::Kernel, name.into(), extra_ns, format!("in {name}, {detail}"))
}

pub(super) fn of_replay(slowest: &Anatomy, usual: &Anatomy, extra_ns: u64) -> Vec<Cause> {
    let mut causes: Vec<_> = on_the_gpu(slowest, usual).map(|(cause, _)| cause).collect();
    let between_ns = causes.iter().map(|cause| cause.extra_ns).fold(extra_ns, u64::saturating_sub);
    let text = "between its kernels, which waited for the host or for other work".into();
    causes.push(Cause::new(CauseKind::Waiting, String::new(), between_ns, text));
    causes
}

/// The GPU lengthens a range only as far as its thread waited for the GPU.
pub(super) fn of_range(slowest: &Anatomy, usual: &Anatomy) -> Vec<Cause> {
    let more_waiting_ns = slowest.waited_ns().saturating_sub(usual.waited_ns());
    let mut causes = Vec::new();
    for (mut cause, work) in on_the_gpu(slowest, usual) {
        if slowest.has_calls() {
            cause.extra_ns = cause.extra_ns.min(more_waiting_ns);
        } else if !work.is_own {
            continue;
        }
        causes.push(cause);
    }
    let mut gpu_ns = causes.iter().map(|cause| cause.extra_ns).fold(0, u64::saturating_add);
    let mut held_up_ns = slowest.held_up_ns.saturating_sub(usual.held_up_ns);
    let text = "held up by ringtrace, as the trace was not written fast enough".into();
    causes.push(Cause::new(CauseKind::Ringtrace, String::new(), held_up_ns, text));

    let mut places: Vec<_> = slowest.host.iter().collect();
    places.sort_by_key(|(_, (ns, _))| std::cmp::Reverse(*ns));
    for (place, &(ns, calls)) in places {
        let (usual_ns, usual_calls) = usual.host.get(place).copied().unwrap_or_default();
        let mut extra_ns = ns.saturating_sub(usual_ns);
        // Time that a cause above has claimed.
        let mut explain = |claimed_ns: &mut u64| {
            let part_ns = extra_ns.min(*claimed_ns);
            extra_ns -= part_ns;
            *claimed_ns -= part_ns;
        };
        explain(&mut held_up_ns);
        if place.1.as_deref().map_or(!slowest.has_calls(), is_wait) {
            explain(&mut gpu_ns);
        }
        let mut cause = on_the_host(place, extra_ns);
        if let (range, Some(call)) = place {
            cause.site = slowest.line_with_most_extra(usual, &call_key(range, call));
        }
        if calls != usual_calls {
            cause.text += &format!(", {} calls against {}", grouped(calls), grouped(usual_calls));
        }
        // Two threads that wait for the GPU end together, and neither holds the other up.
        if !place.1.as_deref().is_some_and(is_wait)
            && let Some((stay, there)) = &slowest.longest_stay
            && there == place
            && stay.1 - stay.0 >= extra_ns / 2
        {
            add_blocker(&mut cause, *stay, slowest);
        }
        causes.push(cause);
    }
    causes
}

fn on_the_gpu<'a>(
    slowest: &'a Anatomy,
    usual: &'a Anatomy,
) -> impl Iterator<Item = (Cause, GpuWork)> + 'a {
    slowest.gpu.iter().map(|(name, work)| {
        let before = usual.gpu.get(name).copied().unwrap_or_default();
        let [now, then] = [work, &before].map(|it| it.longest.1);
        let mut text = format!("in {name}");
        if before.calls == 0 {
            text += ", which the usual one lacks";
        } else if work.longest.0 < 2 * before.longest.0 && work.calls != before.calls {
            text += &format!(", {} calls against {}", grouped(work.calls), grouped(before.calls));
        } else if work.is_copy {
            text += &format!(", {} against {}", size(now), size(then));
        } else {
            text = of_kernel(name, 0, [now, then]).text;
        }
        if !work.is_own {
            text += ", launched before it began";
        }
        let kind = if work.is_copy { CauseKind::Copy } else { CauseKind::Kernel };
        let extra_ns = work.total_ns.saturating_sub(before.total_ns);
        let site = slowest.line_with_most_extra(usual, name);
        (Cause { site, ..Cause::new(kind, name.clone(), extra_ns, text) }, *work)
    })
}

fn on_the_host((range, call): &Place, extra_ns: u64) -> Cause {
    let (kind, name, text) = match (range, call) {
        (range, Some(call)) if call == POLLING => {
            let place = range.as_ref().map(|it| format!(" in \"{it}\"")).unwrap_or_default();
            let text = format!("on the host{place}, between its queries of the GPU");
            (CauseKind::Host, range.clone().unwrap_or_default(), text)
        }
        (Some(range), Some(call)) => {
            (CauseKind::Call, call.clone(), format!("in {call}, in \"{range}\""))
        }
        (None, Some(call)) => (CauseKind::Call, call.clone(), format!("in {call}")),
        (Some(range), None) => (
            CauseKind::Host,
            range.clone(),
            format!("on the host in \"{range}\", outside traced calls"),
        ),
        (None, None) => (
            CauseKind::Host,
            String::new(),
            "on the host, outside traced calls and inner ranges".into(),
        ),
    };
    Cause::new(kind, name, extra_ns, text)
}

/// Names another thread's range or call that lasted for most of a stay, and ended as that did.
/// Others that waited for the same thing end later than the one that held it.
fn add_blocker(cause: &mut Cause, stay: Interval, slowest: &Anatomy) {
    let length_ns = stay.1 - stay.0;
    let mut bystanders = slowest.bystanders.sorted();
    bystanders.retain(|other| {
        intervals::overlap(other.times, stay) >= length_ns / 2
            && other.times.1.abs_diff(stay.1) <= length_ns / 10
    });
    let Some(other) = bystanders.iter().min_by_key(|other| other.times.1) else { return };
    cause.kind = CauseKind::Blocked;
    cause.text += &format!(
        "; it went on when thread {} left {} after {}, as if behind a lock",
        other.thread,
        other.name,
        duration(other.times.1 - other.times.0)
    );
}
