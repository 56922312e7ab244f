//! The few longest of very many.

/// Keeps the `MAX` items of the greatest length; of equal ones, the first.
pub(crate) struct Longest<T, const MAX: usize> {
    items: Vec<(u64, T)>,
    /// What an item must exceed, once there are enough.
    to_beat: Option<u64>,
}

impl<T, const MAX: usize> Default for Longest<T, MAX> {
    fn default() -> Self {
        Self { items: Vec::new(), to_beat: None }
    }
}

impl<T, const MAX: usize> Longest<T, MAX> {
    /// Whether an item of this length is worth making.
    #[inline]
    pub(crate) fn wants(&self, length: u64) -> bool {
        self.to_beat.is_none_or(|shortest| length > shortest)
    }

    #[inline]
    pub(crate) fn add(&mut self, length: u64, item: T) {
        if self.wants(length) {
            self.items.push((length, item));
            if self.items.len() == 2 * MAX {
                self.items.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
                self.items.truncate(MAX);
                self.to_beat = self.items.last().map(|(length, _)| *length);
            }
        }
    }

    /// The longest first.
    pub(crate) fn sorted(&self) -> Vec<&T> {
        let mut items: Vec<_> = self.items.iter().collect();
        items.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
        items.into_iter().take(MAX).map(|(_, item)| item).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_longest_survive_wherever_they_come() {
        let mut longest = super::Longest::<u64, 3>::default();
        (0..1000).map(|n| n * 37 % 1000).for_each(|length| longest.add(length, length));
        assert_eq!(longest.sorted(), [&999, &998, &997]);
    }
}
