//! Functions in the runtime's tables that are newer than we are. We cannot trace a function whose
//! arguments we do not know, and any of them may carry work. So its first call earns a warning.

use crate::hook_table::{Originals, Slot};
use crate::process::lock;
use ringtrace_aql::abi::Ptr;
use ringtrace_aql::abi::table::Table;
use ringtrace_core::{KeepErrno, catch_panic, warn};
use std::arch::naked_asm;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! trampolines {
    ($($number:literal)*) => { [$(trampoline::<$number>),*] };
}

const COUNT: usize = 32;
const TRAMPOLINES: [unsafe extern "C" fn(); COUNT] = trampolines!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);

/// The table and slot that each trampoline in use stands in.
static WATCHED: Mutex<Vec<(Table, usize)>> = Mutex::new(Vec::new());
static ORIGINALS: Originals<COUNT> = Originals::new();
static CALLED: [AtomicBool; COUNT] = [const { AtomicBool::new(false) }; COUNT];

/// Watches for calls through `slot`, which is at `index` in `table`.
pub(crate) fn watch(table: Table, index: usize, slot: &Slot) {
    let function = slot.load(Relaxed);
    if function.is_null() || TRAMPOLINES.iter().any(|&ours| ours as Ptr == function) {
        return;
    }
    let mut watched = lock(&WATCHED);
    // A runtime that restarts brings the same tables.
    let number = watched.iter().position(|&slot| slot == (table, index)).unwrap_or(watched.len());
    if number == COUNT {
        warn(&newer("it has many functions that ringtrace does not know"));
        return;
    }
    if number == watched.len() {
        watched.push((table, index));
    }
    ORIGINALS.hook(number, slot, TRAMPOLINES[number] as Ptr);
}

/// The warning for a runtime that differs from those that we know.
pub(crate) fn newer(difference: &str) -> String {
    format!(
        "this HSA runtime is newer than ringtrace: {difference}. Work that goes through newer \
         functions is not traced; a newer ringtrace may see it"
    )
}

/// Returns the function to go on to.
extern "C" fn note_call(number: usize) -> Ptr {
    if !CALLED[number].load(Relaxed) {
        CALLED[number].store(true, Relaxed);
        let _errno = KeepErrno::save();
        catch_panic(|| {
            let (table, index) = lock(&WATCHED)[number];
            warn(&newer(&format!("the program called function {index} of its {table:?} table")));
        });
    }
    ORIGINALS.get(number)
}

// SAFETY: it touches only r11, which no call keeps or passes anything in.
#[unsafe(naked)]
unsafe extern "C" fn trampoline<const NUMBER: usize>() {
    naked_asm!("mov r11d, {number}", "jmp {enter}", number = const NUMBER, enter = sym enter)
}

// SAFETY: it restores the stack and every integer argument before it jumps on. HSA passes no
// floating-point argument. Seven pushes and the return address keep the stack aligned for the call.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
        "mov rdi, r11",
        "call {note_call}",
        "mov r11, rax",
        "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "jmp r11",
        note_call = sym note_call,
    )
}
