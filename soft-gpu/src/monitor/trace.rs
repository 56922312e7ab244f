//! One shader engine's thread trace. Its tokens are our own, and no decoder takes them: each is
//! the text `soft-gpu`, then three 64-bit words.

use super::registers::*;
use crate::address_space::{AddressSpace, Fault};
use crate::memory::PAGE_BYTES;

/// A token's first word: a marker's value follows, or a wave's target register and kernel.
const USER_DATA: u64 = 1;
const WAVE: u64 = 2;

#[derive(Default)]
pub(super) struct Trace {
    first_page: [u32; 2],
    pages: u32,
    target: u32,
    on: bool,
    tokens: u64,
    full: bool,
}

impl Trace {
    pub(super) fn write(
        &mut self,
        register: u32,
        value: u32,
        space: AddressSpace,
    ) -> Result<(), Fault> {
        match register {
            TRACE_BASE => self.first_page[0] = value,
            TRACE_BASE_HIGH => self.first_page[1] = value & 0xf,
            TRACE_SIZE => self.pages = value,
            TRACE_TARGET => self.target = value & 0xf1f,
            TRACE_MODE if value & TRACE_ON == 0 => self.on = false,
            TRACE_MODE => {
                self.on = true;
                self.tokens = 0;
                self.full = false;
            }
            TRACE_USER_DATA => self.append([USER_DATA, value.into(), 0], 1, space)?,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn read(&self, register: u32) -> Option<u32> {
        match register {
            TRACE_WRITE_POINTER => Some(self.tokens as u32),
            TRACE_STATUS => Some(if self.full { TRACE_FULL } else { 0 }),
            _ => None,
        }
    }

    pub(super) fn run_waves(
        &mut self,
        waves: u64,
        kernel_object: u64,
        space: AddressSpace,
    ) -> Result<(), Fault> {
        self.append([WAVE, self.target.into(), kernel_object], waves, space)
    }

    fn append(&mut self, words: [u64; 3], times: u64, space: AddressSpace) -> Result<(), Fault> {
        if !self.on {
            return Ok(());
        }
        let capacity =
            (u64::from(self.pages) * PAGE_BYTES / TOKEN_BYTES).saturating_sub(self.tokens);
        self.full |= times > capacity;
        let count = times.min(capacity);
        if count != 0 {
            let page = u64::from(self.first_page[1]) << 32 | u64::from(self.first_page[0]);
            let token = [u64::from_le_bytes(*b"soft-gpu"), words[0], words[1], words[2]];
            let at = page * PAGE_BYTES + self.tokens * TOKEN_BYTES;
            let space = space.to_reach("a thread trace's buffer");
            space.fill(at, count * TOKEN_BYTES, bytemuck::bytes_of(&token))?;
            self.tokens += count;
        }
        Ok(())
    }
}
