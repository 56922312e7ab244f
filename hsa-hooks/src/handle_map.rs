//! A map from the runtime's handles to our notes on them, read without a lock.

use std::sync::OnceLock;

/// Entries are never removed, only reset by their users. The runtime reuses its handles, so the
/// map stops growing when the program does.
pub(crate) struct HandleMap<T> {
    buckets: Box<[Link<T>]>,
    /// How many low bits of a hash to drop, so that the rest numbers a bucket.
    shift: u32,
}

type Link<T> = OnceLock<Box<Node<T>>>;

struct Node<T> {
    handle: u64,
    value: T,
    next: Link<T>,
}

impl<T: Default> HandleMap<T> {
    /// `buckets` is a power of two, and at least 2.
    pub(crate) fn new(buckets: usize) -> Self {
        Self {
            buckets: (0..buckets).map(|_| OnceLock::new()).collect(),
            shift: u64::BITS - buckets.ilog2(),
        }
    }

    #[inline]
    fn bucket(&self, handle: u64) -> &Link<T> {
        // Fibonacci hashing: handles are aligned addresses, whose low bits say nothing.
        let hash = handle.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &self.buckets[(hash >> self.shift) as usize]
    }

    #[inline]
    pub(crate) fn get(&self, handle: u64) -> Option<&T> {
        let mut node = self.bucket(handle).get()?;
        while node.handle != handle {
            node = node.next.get()?;
        }
        Some(&node.value)
    }

    #[inline]
    pub(crate) fn get_or_default(&self, handle: u64) -> &T {
        let mut link = self.bucket(handle);
        loop {
            let new = || Box::new(Node { handle, value: T::default(), next: OnceLock::new() });
            let node = link.get_or_init(new);
            if node.handle == handle {
                return &node.value;
            }
            link = &node.next;
        }
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.buckets.iter().flat_map(chain).map(|node| &node.value)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (u64, &T)> {
        self.buckets.iter().flat_map(chain).map(|node| (node.handle, &node.value))
    }
}

fn chain<T>(first: &Link<T>) -> impl Iterator<Item = &Node<T>> {
    std::iter::successors(first.get(), |node| node.next.get()).map(|node| &**node)
}

#[cfg(test)]
mod tests {
    use super::HandleMap;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    #[test]
    fn racing_threads_get_one_entry_for_each_handle() {
        let map = HandleMap::<AtomicU32>::new(8);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    (0..500).for_each(|n| _ = map.get_or_default(n * 64).fetch_add(1, Relaxed))
                });
            }
        });
        assert_eq!(map.values().map(|count| count.load(Relaxed)).collect::<Vec<_>>(), [4; 500]);
        assert!(map.get(64).is_some() && map.get(65).is_none());
    }
}
