//! This process's catalog, and adding to it. A watcher is a tracer's callback that is told when the
//! catalog has grown.

use super::shared::Shared;
use super::{marker, thread};
use crate::Kind;
use crate::catalog::{self, Catalog, Definition, KindInfo, Unavailable};
use crate::process::stderr;
use ringtrace_buffers::os::KeepErrno;
use ringtrace_records::kind::{Class, KINDS};
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, PoisonError};

/// Survives a fork, so that the numbers that a child inherits keep their meaning.
static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let catalog = catalog::empty();
    for entry in KINDS.iter().filter(|entry| entry.kind.class() != Class::Call) {
        let mut info = entry.info();
        if info.kind == Kind::MARKER_API {
            for (number, operation) in (0..).zip(&mut info.operations) {
                (operation.arguments, operation.argument_types) =
                    marker::arguments(number).iter().copied().unzip();
            }
        }
        catalog::add(&catalog, Definition::Kind(info));
    }
    catalog
});

/// The names behind this process's records.
#[inline]
pub fn live_catalog() -> &'static Catalog {
    &CATALOG
}

/// Adds a built-in kind whose operations are a runtime's functions. It comes before any context,
/// so there is no watcher to tell, and it starts no service.
pub fn declare(kind: KindInfo) {
    catalog::add(&CATALOG, Definition::Kind(kind));
}

/// Adds entries to the catalog and returns their ids; an equal agent or kernel keeps its old one.
/// By the time it returns, every watcher has seen them.
pub fn define(definitions: impl IntoIterator<Item = Definition>) -> Vec<u32> {
    let definitions: Vec<_> = definitions.into_iter().collect();
    extend_catalog(|writer| {
        definitions.into_iter().map(|definition| writer.add(definition).0).collect()
    })
}

/// Notes in the catalog that this process can have no records of `kind`. It says nothing on
/// stderr, since only a tracer knows whether anybody will miss them.
pub fn unavailable(kind: Kind, reason: &str) {
    define([Definition::Unavailable(Unavailable::new(kind, reason))]);
}

/// Says `text` once: on stderr, and in the catalog so that traces keep it.
#[cold]
pub fn warn(text: &str) {
    let _errno = KeepErrno::save();
    let warning = Definition::Warning(text.to_owned());
    let (_, is_new) = extend_catalog(|writer| writer.add(warning));
    if is_new {
        stderr::write_line(text);
    }
}

/// Keeps this copy's catalog the same as that of another copy of ringtrace, which it uses as its
/// service. `fetch` gets the number of the other's entries that have been seen, and gives the rest,
/// with `None` for each that this release does not know.
pub fn mirror_catalog(fetch: impl FnOnce(usize) -> Vec<Option<Definition>>) {
    /// Changed under the writer's lock.
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    let _writer = Shared::get().catalog_writer.lock().unwrap_or_else(PoisonError::into_inner);
    let new = fetch(SEEN.load(Relaxed));
    SEEN.fetch_add(new.len(), Relaxed);
    // Both give ids in the order of adding. A built-in kind that we have already is refused.
    for definition in new.into_iter().flatten() {
        catalog::add(&CATALOG, definition);
    }
}

/// Runs `work` with the right to add to the catalog, then tells the watchers.
pub(crate) fn extend_catalog<R>(work: impl FnOnce(&mut CatalogWriter) -> R) -> R {
    let shared = Shared::get();
    let known = catalog::count(&CATALOG);
    let result = work(&mut shared.catalog_writer.lock().unwrap_or_else(PoisonError::into_inner));
    // Even if nothing was new: the thread that added it may not have told them yet. But a
    // watcher that repeats a definition must not call itself for ever.
    let grew = catalog::count(&CATALOG) != known;
    if let Some(thread) = thread::current()
        && (grew || !thread.in_watcher.get())
    {
        let outer = thread.in_watcher.replace(true);
        thread.reader.enter(|section| {
            for watcher in &shared.snapshot.load_full().watchers {
                watcher.run(thread, section, |watcher| watcher());
            }
        });
        thread.in_watcher.set(outer);
    }
    result
}

/// Keeps repeated loads and warnings from growing the catalog.
#[derive(Default)]
pub(crate) struct CatalogWriter {
    /// Ids by a 128-bit hash of the entry, which spares a second copy of every kernel's name.
    known: HashMap<(u64, u64), u32>,
}

impl CatalogWriter {
    /// Returns the entry's id, and whether it is new.
    pub(crate) fn add(&mut self, definition: Definition) -> (u32, bool) {
        let hash = |salt: u8| self.known.hasher().hash_one((salt, &definition));
        let key = (!matches!(definition, Definition::Queue(_))).then(|| (hash(0), hash(1)));
        if let Some(&id) = key.and_then(|key| self.known.get(&key)) {
            return (id, false);
        }
        let Some(id) = catalog::add(&CATALOG, definition) else { return (0, false) };
        self.known.extend(key.map(|key| (key, id)));
        (id, true)
    }
}
