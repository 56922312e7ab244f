//! The copy engine. Its packets are runs of 32-bit words that never straddle the ring's end.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::{Gpu, PACKETS_PER_TURN, Ring};
use crate::address_space::Fault;
use crate::ledger::{Entry, record};
use crate::transfer::{Region, Source, Transfer};
use crate::{clock, complain};

const NO_OP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC_ADD: u8 = 10;
const TIMESTAMP: u8 = 13;

const LINEAR: u8 = 0;
const RECTANGLE: u8 = 4;

pub(super) fn advance(ring: &mut Ring, gpu: &mut Gpu) -> Result<bool, Fault> {
    let before = ring.read;
    for _ in 0..PACKETS_PER_TURN {
        if !ring.has_packets() {
            break;
        }
        let Some(words) = run_packet(ring, gpu)? else { break };
        ring.read += 4 * words as u64;
        let space = gpu.space.to_reach("a queue's read index");
        // Release: pairs with the load by which the runtime finds room in the ring.
        space.shared::<AtomicU64>(ring.read_index_address)?.store(ring.read, Release);
    }
    Ok(ring.read != before)
}

/// Returns the packet's length in words, or `None` if it has to wait.
fn run_packet(ring: &Ring, gpu: &mut Gpu) -> Result<Option<usize>, Fault> {
    let packets = gpu.space.to_reach("a queue's ring");
    let address = ring.address_at(ring.read);
    let signals = gpu.space.to_reach("a copy's signal");
    let header: u32 = packets.read(address)?;
    let [operation, variant, ..] = header.to_le_bytes();
    Ok(Some(match (operation, variant) {
        (NO_OP, _) => 1 + bits(header, 16, 14) as usize,
        (COPY, LINEAR) => {
            let words: [u32; 7] = packets.read(address)?;
            let bytes = bits(words[1], 0, 30) + 1;
            transfer(&Transfer::copy(wide(&words[3..]), wide(&words[5..]), bytes), ring, gpu)?;
            words.len()
        }
        (COPY, RECTANGLE) => {
            let words: [u32; 13] = packets.read(address)?;
            transfer(&rectangle(&words), ring, gpu)?;
            words.len()
        }
        (FENCE, _) => {
            let words: [u32; 4] = packets.read(address)?;
            // Release: pairs with the acquire of whoever waits for the copy.
            signals.shared::<AtomicU32>(wide(&words[1..]))?.store(words[3], Release);
            words.len()
        }
        (TRAP, _) => {
            let words: [u32; 2] = packets.read(address)?;
            gpu.events.interrupt(bits(words[1], 0, 28) as u32);
            words.len()
        }
        (POLL, _) => {
            let words: [u32; 6] = packets.read(address)?;
            // The other form flushes a cache through a register.
            let polls_memory = bits(header, 31, 1) == 1;
            // Acquire: pairs with the release by whoever changes the dependency.
            if polls_memory
                && signals.shared::<AtomicU32>(wide(&words[1..]))?.load(Acquire) & words[4]
                    != words[3]
            {
                return Ok(None);
            }
            words.len()
        }
        (ATOMIC_ADD, _) => {
            let words: [u32; 8] = packets.read(address)?;
            // SeqCst: the waiter announces itself and then looks at the value, before it sleeps.
            signals.shared::<AtomicU64>(wide(&words[1..]))?.fetch_add(wide(&words[3..]), SeqCst);
            words.len()
        }
        (TIMESTAMP, _) => {
            let words: [u32; 3] = packets.read(address)?;
            let now = clock::counter(gpu.index, gpu.clock.now());
            // Release: pairs with the acquire of a tool that watches the time.
            signals.shared::<AtomicU64>(wide(&words[1..]))?.store(now, Release);
            words.len()
        }
        _ => {
            // Hardware would hang here, with no way to tell the runtime.
            complain(format!("GPU {} cannot run the SDMA packet {header:#x}", gpu.index));
            std::process::abort();
        }
    }))
}

fn transfer(transfer: &Transfer, ring: &Ring, gpu: &mut Gpu) -> Result<(), Fault> {
    let entry =
        Entry { kind: record::SDMA, queue: ring.serial, index: ring.read, ..Entry::default() };
    let line = gpu.ledger.begin(gpu.index, entry.moving(transfer), gpu.clock.now());
    transfer.run(gpu.space)?;
    gpu.ledger.finish(&line, gpu.clock.now());
    Ok(())
}

/// Widths, offsets and pitches count elements, and every size is stored less one.
fn rectangle(words: &[u32; 13]) -> Transfer {
    let element = 1 << bits(words[0], 29, 3);
    let region = |words: &[u32]| Region {
        address: wide(words) + bits(words[2], 0, 14) * element,
        row_pitch: (bits(words[3], 13, 19) + 1) * element,
        plane_pitch: (bits(words[4], 0, 28) + 1) * element,
    };
    let [width, rows, planes] =
        [bits(words[11], 0, 14), bits(words[11], 16, 14), bits(words[12], 0, 11)];
    Transfer {
        from: Source::Memory(region(&words[1..])),
        to: region(&words[6..]),
        extent: [(width + 1) * element, rows + 1, planes + 1],
    }
}

fn bits(word: u32, lowest: u32, count: u32) -> u64 {
    u64::from(word >> lowest) & ((1 << count) - 1)
}

/// The 64-bit value in the first two words.
fn wide(words: &[u32]) -> u64 {
    u64::from(words[0]) | u64::from(words[1]) << 32
}
