//! A fuzzer's input as a stream of decisions.

use bytemuck::Pod;

/// The bytes that are left. Past their end, everything is zero.
pub struct Choices<'a>(pub &'a [u8]);

impl<'a> Choices<'a> {
    /// The next `count` bytes, or all that are left.
    pub fn bytes(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(count.min(self.0.len()));
        self.0 = rest;
        taken
    }

    /// Any value of a plain type.
    pub fn any<T: Pod>(&mut self) -> T {
        let (mut value, bytes) = (T::zeroed(), self.bytes(size_of::<T>()));
        bytemuck::bytes_of_mut(&mut value)[..bytes.len()].copy_from_slice(bytes);
        value
    }

    /// A number below `limit`, from one byte.
    pub fn below(&mut self, limit: usize) -> usize {
        usize::from(self.any::<u8>()) % limit
    }

    /// One of `options`, from one byte.
    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }
}
