//! One word of thread-local storage, at the cost of three loads.
//!
//! In a shared library, `thread_local!` calls `__tls_get_addr`, which on the record path costs as
//! much as writing the record. A TLS descriptor is faster and, unlike the initial-exec model, can
//! never make a `dlopen` fail. Stable Rust has no switch for it.

use std::cell::Cell;

/// Calls `work` with this thread's word, which starts as null.
#[inline(always)]
pub(crate) fn with<R>(work: impl FnOnce(&Cell<*const ()>) -> R) -> R {
    platform::with(work)
}

#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod platform {
    use super::Cell;

    /// Two releases of this crate in one program must not share the word.
    macro_rules! symbol {
        () => {
            concat!(
                "ringtrace_thread_word_",
                env!("CARGO_PKG_VERSION_MAJOR"),
                "_",
                env!("CARGO_PKG_VERSION_MINOR")
            )
        };
    }

    std::arch::global_asm!(
        ".pushsection .tbss,\"awT\",@nobits",
        ".p2align 3",
        concat!(".globl ", symbol!()),
        concat!(".hidden ", symbol!()),
        concat!(".type ", symbol!(), ",@object"),
        concat!(".size ", symbol!(), ",8"),
        concat!(symbol!(), ": .zero 8"),
        ".popsection",
        options(att_syntax),
    );

    #[inline(always)]
    pub(super) fn with<R>(work: impl FnOnce(&Cell<*const ()>) -> R) -> R {
        let word: *const Cell<*const ()>;
        // SAFETY: this is the psABI's sequence for a TLS descriptor, and gives the address of this
        // thread's word. Its resolver should keep every other register, but glibc's loses the
        // vector ones on a thread's first use, so it is declared as an ordinary call.
        unsafe {
            std::arch::asm!(
                concat!("leaq ", symbol!(), "@tlsdesc(%rip), %rax"),
                concat!("call *", symbol!(), "@tlscall(%rax)"),
                "addq %fs:0, %rax",
                out("rax") word,
                clobber_abi("C"),
                options(att_syntax),
            );
            work(&*word)
        }
    }
}

#[cfg(not(all(target_arch = "x86_64", target_env = "gnu")))]
mod platform {
    use super::Cell;

    thread_local! {
        static WORD: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
    }

    pub(super) fn with<R>(work: impl FnOnce(&Cell<*const ()>) -> R) -> R {
        WORD.with(work)
    }
}
