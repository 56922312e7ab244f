//! Who wants what, frozen: built whenever a context starts or stops, and read without a lock.

use super::callback::{CallCallback, DefinitionCallback};
use super::interest::{self, Interest};
use super::profile::{self, Chooser};
use super::sink::Sink;
use super::work::{self, WorkCallback};
use crate::Kind;
use ringtrace_buffers::Buffer;
use std::ops::Range;
use std::sync::Arc;

/// The operations of one kind that a context sends somewhere.
pub(crate) struct Rule<T: ?Sized> {
    pub(crate) kind: Kind,
    /// Sorted, without repeats.
    pub(crate) operations: Arc<[u16]>,
    pub(crate) to: Arc<T>,
}

impl<T: ?Sized> Clone for Rule<T> {
    fn clone(&self) -> Self {
        Self { kind: self.kind, operations: Arc::clone(&self.operations), to: Arc::clone(&self.to) }
    }
}

/// A route as it was between a start and a stop, kept for the records that finish late.
#[derive(Clone)]
pub(crate) struct EndedRoute {
    pub(crate) generations: Range<u64>,
    pub(crate) rule: Rule<Sink>,
    /// They are delivered, not merely counted.
    pub(crate) delivers: bool,
}

pub(crate) struct Target {
    pub(crate) buffer: Arc<Buffer>,
    /// The generation that started it. Work that began earlier is not its concern.
    pub(crate) since: u64,
    pub(crate) serves_sdk: bool,
}

pub(crate) struct Listener {
    pub(crate) callback: Arc<CallCallback>,
    /// As in [`Target`].
    pub(crate) since: u64,
}

#[derive(Default)]
pub(crate) struct Route {
    pub(crate) targets: Vec<Target>,
    pub(crate) callbacks: Vec<Listener>,
}

#[derive(Default)]
pub(crate) struct Snapshot {
    pub(crate) generation: u64,
    /// By kind, then by operation.
    routes: Vec<Vec<Route>>,
    pub(crate) watchers: Vec<Arc<DefinitionCallback>>,
    pub(crate) choosers: Vec<Arc<Chooser>>,
    pub(crate) work_callbacks: Vec<Arc<WorkCallback>>,
    pub(crate) ended: Vec<EndedRoute>,
    pub(crate) wants_stacks: bool,
}

impl Snapshot {
    pub(crate) fn empty(generation: u64) -> Self {
        Self { generation, ..Self::default() }
    }

    #[inline]
    pub(crate) fn route(&self, kind: Kind, operation: u16) -> Option<&Route> {
        self.routes.get(usize::from(kind.0))?.get(usize::from(operation))
    }

    #[inline]
    pub(crate) fn targets(&self, kind: Kind, operation: u16) -> &[Target] {
        self.route(kind, operation).map_or(&[], |route| &route.targets)
    }

    /// A buffer gets a record once, however many contexts send it there.
    pub(crate) fn add_route(&mut self, rule: &Rule<Sink>, since: u64) {
        let buffer = &rule.to.buffer;
        for &operation in rule.operations.iter() {
            let targets = &mut self.route_mut(rule.kind, operation).targets;
            match targets.iter_mut().find(|target| target.buffer.id() == buffer.id()) {
                Some(target) => target.since = target.since.min(since),
                None => targets.push(Target {
                    buffer: Arc::clone(buffer),
                    since,
                    serves_sdk: rule.to.serves_sdk,
                }),
            }
        }
    }

    pub(crate) fn add_callback(&mut self, rule: &Rule<CallCallback>, since: u64) {
        for &operation in rule.operations.iter() {
            let listener = Listener { callback: Arc::clone(&rule.to), since };
            self.route_mut(rule.kind, operation).callbacks.push(listener);
        }
    }

    fn route_mut(&mut self, kind: Kind, operation: u16) -> &mut Route {
        fn grown<T: Default>(list: &mut Vec<T>, index: u16) -> &mut T {
            list.resize_with(list.len().max(usize::from(index) + 1), T::default);
            &mut list[usize::from(index)]
        }
        grown(grown(&mut self.routes, kind.0), operation)
    }

    /// Makes the hooks' table of interests say what this snapshot does.
    pub(crate) fn announce(&self) {
        super::stacks::announce(self.wants_stacks);
        profile::announce(!self.choosers.is_empty());
        let copies = self.routes.get(usize::from(Kind::MEMORY_COPY.0)).into_iter().flatten();
        let kernel_copies = copies.flat_map(|route| &route.targets).any(|it| !it.serves_sdk);
        work::announce(!self.work_callbacks.is_empty(), kernel_copies);
        for info in crate::live_catalog().kinds() {
            for operation in 0..info.operations.len() {
                let wanted = self.route(info.kind, operation as u16).and_then(|route| {
                    let (records, callbacks) = (&route.targets, &route.callbacks);
                    let sole_buffer = match &records[..] {
                        // A plain call takes no stack, and HSA's waits need theirs.
                        _ if self.wants_stacks && info.kind == Kind::HSA_API => 0,
                        [only] if !only.serves_sdk || info.kind.is_api() => only.buffer.id(),
                        _ => 0,
                    };
                    Interest::new(self.generation, !records.is_empty(), !callbacks.is_empty())
                        .map(|interest| interest.with_sole_buffer(sole_buffer))
                });
                // A chooser needs kernels described and timed, even if no buffer wants that.
                let chosen = info.kind == Kind::KERNEL_DISPATCH && !self.choosers.is_empty();
                let wanted = wanted.or(Interest::new(self.generation, false, chosen));
                interest::set(info.kind, operation, wanted);
            }
        }
        let routed = self.routes.iter().zip(0..).filter(|(routes, _)| !routes.is_empty());
        let chosen = (!self.choosers.is_empty()).then_some(Kind::KERNEL_DISPATCH);
        interest::set_kinds(routed.map(|(_, kind)| Kind(kind)).chain(chosen));
    }

    /// Counts a record that began in generation `began` for each buffer that wanted it then, and
    /// does not get it now. Returns those that are still owed it instead.
    #[cold]
    pub(crate) fn route_late_record(&self, kind: Kind, operation: u16, began: u64) -> Vec<&Sink> {
        let mut owed = Vec::new();
        let wanted = |ended: &EndedRoute| {
            ended.generations.contains(&began)
                && ended.rule.kind == kind
                && ended.rule.operations.binary_search(&operation).is_ok()
        };
        for (index, ended) in self.ended.iter().enumerate().filter(|(_, ended)| wanted(ended)) {
            let sink = &ended.rule.to;
            let counted = |other: &EndedRoute| Arc::ptr_eq(&other.rule.to, sink) && wanted(other);
            let delivered =
                |target: &Target| target.buffer.id() == sink.buffer.id() && target.since <= began;
            if !self.ended[..index].iter().any(counted)
                && !self.targets(kind, operation).iter().any(delivered)
            {
                if ended.delivers { owed.push(&**sink) } else { sink.count_late() }
            }
        }
        owed
    }
}
