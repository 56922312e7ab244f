//! The state of every context and buffer. It changes under one lock, which no hook takes.

use crate::hot_path::callback::{CallCallback, DefinitionCallback};
use crate::hot_path::profile::Chooser;
use crate::hot_path::sink::Sink;
use crate::hot_path::snapshot::{EndedRoute, Rule, Snapshot};
use crate::hot_path::work::WorkCallback;
use crate::{Error, Kind};
use ringtrace_buffers::Flusher;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

/// Work that outlasts this many stopped routes is no longer counted as late.
const MAX_ENDED_ROUTES: usize = 256;

/// With more runs than this, a context that keeps late work joins its oldest two.
const MAX_PAST_RUNS: usize = 16;

#[derive(Default)]
pub(crate) struct Context {
    pub(crate) routes: Vec<Rule<Sink>>,
    /// Where the kinds that tracers register later will be routed.
    pub(crate) custom_sink: Option<Arc<Sink>>,
    pub(crate) callbacks: Vec<Rule<CallCallback>>,
    pub(crate) watcher: Option<Arc<DefinitionCallback>>,
    pub(crate) chooser: Option<Arc<Chooser>>,
    pub(crate) work_callback: Option<Arc<WorkCallback>>,
    /// The generation that started it, while it runs.
    pub(crate) since: Option<u64>,
    pub(crate) outlives_exit: bool,
    pub(crate) wants_stacks: bool,
    /// If it keeps late work, the generations in which it has run.
    pub(crate) past_runs: Option<Vec<Range<u64>>>,
}

impl Context {
    /// The buffers that it routes to, with repeats.
    pub(crate) fn sinks(&self) -> impl Iterator<Item = &Arc<Sink>> {
        self.routes.iter().map(|rule| &rule.to).chain(&self.custom_sink)
    }

    /// Gives each tracer's kind that it has no route for one to its `custom_sink`, if it has that.
    /// Returns whether there was any.
    pub(crate) fn route_custom_kinds(&mut self) -> bool {
        let Some(sink) = &self.custom_sink else { return false };
        let before = self.routes.len();
        for info in crate::live_catalog().kinds().filter(|info| info.kind.is_custom()) {
            if let Ok(operations) = new_selection(&self.routes, info.kind, None) {
                self.routes.push(Rule { kind: info.kind, operations, to: Arc::clone(sink) });
            }
        }
        self.routes.len() != before
    }

    /// Ends every callback of a context that no snapshot has any more.
    pub(crate) fn remove_callbacks(&self) {
        for rule in &self.callbacks {
            rule.to.remove();
        }
        if let Some(watcher) = &self.watcher {
            watcher.remove();
        }
        if let Some(chooser) = &self.chooser {
            chooser.remove();
        }
        if let Some(callback) = &self.work_callback {
            callback.remove();
        }
    }

    fn ended_routes(&self, generations: Range<u64>) -> impl Iterator<Item = EndedRoute> {
        self.routes.iter().map(move |rule| EndedRoute {
            generations: generations.clone(),
            rule: rule.clone(),
            delivers: self.past_runs.is_some() || rule.kind.outlasts_stop(),
        })
    }
}

#[derive(Default)]
pub(crate) struct Config {
    /// By id, which is also the order of their making and of their callbacks.
    pub(crate) contexts: BTreeMap<u64, Context>,
    pub(crate) sinks: BTreeMap<u64, Arc<Sink>>,
    /// The buffers whose rings' files a normal exit deletes.
    pub(crate) files_to_remove: BTreeSet<u64>,
    pub(crate) shared_flusher: Option<Flusher>,
    ended: VecDeque<EndedRoute>,
}

impl Config {
    pub(crate) fn context(&mut self, id: u64) -> Result<&mut Context, Error> {
        self.contexts.get_mut(&id).ok_or(Error::ContextNotFound)
    }

    pub(crate) fn stopped_context(&mut self, id: u64) -> Result<&mut Context, Error> {
        let context = self.context(id)?;
        if context.since.is_some() { Err(Error::ConfigurationLocked) } else { Ok(context) }
    }

    pub(crate) fn sink(&self, id: u64) -> Result<Arc<Sink>, Error> {
        self.sinks.get(&id).cloned().ok_or(Error::BufferNotFound)
    }

    /// Marks a context as stopped from `generation` on. Returns whether it was running.
    pub(crate) fn stop(&mut self, id: u64, generation: u64) -> Result<bool, Error> {
        let context = self.contexts.get_mut(&id).ok_or(Error::ContextNotFound)?;
        let Some(since) = context.since.take() else { return Ok(false) };
        if let Some(runs) = &mut context.past_runs {
            runs.push(since..generation);
            if runs.len() > MAX_PAST_RUNS {
                runs[0].end = runs.remove(1).end;
            }
            return Ok(true);
        }
        self.ended.extend(context.ended_routes(since..generation));
        self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED_ROUTES));
        Ok(true)
    }

    /// Takes a buffer out, with the routes to it, unless a running context has one.
    pub(crate) fn remove_sink(&mut self, id: u64) -> Result<Arc<Sink>, Error> {
        let sink = self.sink(id)?;
        let leads_there = |rule: &Rule<Sink>| Arc::ptr_eq(&rule.to, &sink);
        let uses_it = |context: &Context| context.sinks().any(|it| Arc::ptr_eq(it, &sink));
        if self.running().any(|(context, _)| uses_it(context)) {
            return Err(Error::ConfigurationLocked);
        }
        for context in self.contexts.values_mut() {
            context.routes.retain(|rule| !leads_there(rule));
            context.custom_sink.take_if(|it| Arc::ptr_eq(it, &sink));
            context.route_custom_kinds();
        }
        self.ended.retain(|ended| !leads_there(&ended.rule));
        self.sinks.remove(&id);
        self.files_to_remove.remove(&id);
        Ok(sink)
    }

    /// From now on, no stopped context gets the results that it is owed.
    pub(crate) fn forget_lasting_routes(&mut self) {
        self.ended.retain(|ended| !ended.rule.kind.outlasts_stop());
    }

    pub(crate) fn snapshot(&self, generation: u64) -> Snapshot {
        let mut snapshot = Snapshot::empty(generation);
        // Those that deliver come first, so that a record that they take is not counted as well.
        for context in self.contexts.values() {
            let runs = context.past_runs.iter().flatten();
            snapshot.ended.extend(runs.flat_map(|run| context.ended_routes(run.clone())));
        }
        snapshot.ended.extend(self.ended.iter().cloned());
        for (context, since) in self.running() {
            for rule in &context.routes {
                snapshot.add_route(rule, since);
            }
            for rule in &context.callbacks {
                snapshot.add_callback(rule, since);
            }
            snapshot.wants_stacks |= context.wants_stacks;
            snapshot.watchers.extend(context.watcher.clone());
            snapshot.choosers.extend(context.chooser.clone());
            snapshot.work_callbacks.extend(context.work_callback.clone());
        }
        snapshot
    }

    fn running(&self) -> impl Iterator<Item = (&Context, u64)> {
        self.contexts.values().filter_map(|context| Some((context, context.since?)))
    }
}

/// The chosen operations of `kind`, or all of them, if `rules` does not cover that kind yet.
pub(crate) fn new_selection<T: ?Sized>(
    rules: &[Rule<T>],
    kind: Kind,
    chosen: Option<&[u16]>,
) -> Result<Arc<[u16]>, Error> {
    let count =
        crate::live_catalog().kind(kind).ok_or(Error::KindNotFound)?.operations.len() as u16;
    let mut operations = chosen.map_or_else(|| (0..count).collect(), <[u16]>::to_vec);
    operations.sort_unstable();
    operations.dedup();
    match operations.last() {
        None => Err(Error::InvalidArgument("choose at least one operation")),
        Some(&last) if last >= count => Err(Error::OperationNotFound),
        _ if rules.iter().any(|rule| rule.kind == kind) => Err(Error::AlreadyConfigured),
        _ => Ok(operations.into()),
    }
}
