//! The expected names are those of GNU's `c++filt`, where it gives one.

use ringtrace_demangle::{Spelling, name_matches, on_own_stack, parse_pattern, symbol_matches};
use std::process::Command;

fn whole(symbol: &str) -> String {
    Spelling::Whole.of(symbol)
}

#[test]
fn a_name_has_four_spellings() {
    let symbol = "_ZN3lib5scaleIfEEvPT_";
    let spellings = [Spelling::Whole, Spelling::Brief, Spelling::Base, Spelling::Mangled];
    let names = ["void lib::scale<float>(float*)", "lib::scale<float>", "scale", symbol];
    assert_eq!(spellings.map(|it| it.of(symbol)), names);
    assert_eq!(whole("_Z1fT_"), "_Z1fT_");
    for symbol in ["f", "Cijk_Ailk", "_Z", "_Znonsense", "_Z1fS_", "_Z9é", "_Z1é"] {
        assert_eq!(spellings.map(|it| it.of(symbol)), [symbol; 4]);
    }
}

#[test]
fn names_are_spelt_as_gnu_spells_them() {
    for (symbol, name) in [
        ("_Z1fSt5arrayIPcLm2EE", "f(std::array<char*, 2ul>)"),
        ("_Z1fILb1ELin3ELj4EL1E2EEvv", "void f<true, -3, 4u, (E)2>()"),
        ("_Z1fPDF16_PKDF16bDv4_f", "f(_Float16*, std::bfloat16_t const*, float __vector(4))"),
        ("_Z1fPU3AS1f", "f(float AS1*)"),
        ("_Z1fPFviERA3_A4_iM1AKFvvE", "f(void (*)(int), int (&) [3][4], void (A::*)() const)"),
        ("_Z1fIJiRcEEvDpOT_", "void f<int, char&>(int&&, char&)"),
        ("_Z1fI1AIiEJEEvv", "void f<A<int>>()"),
        ("_ZN12_GLOBAL__N_11AB2v1C2Ev", "(anonymous namespace)::A[abi:v1]::A()"),
        ("_Z1kIZ4mainEUlT_E0_EvS0_", "void k<main::{lambda(auto:1)#2}>(main::{lambda(auto:1)#2})"),
        ("_Z1fIiEDTplfp_Li1EET_", "decltype ({parm#1}+(1)) f<int>(int)"),
        ("_Z1fILi2EEv1AIXgtT_Li1EEE", "void f<2>(A<((2)>(1))>)"),
        ("_Z1fv.part.0.kd", "f() [clone .part.0] [clone .kd]"),
    ] {
        assert_eq!(whole(symbol), name);
    }
}

#[test]
fn what_newer_clangs_write_is_read() {
    assert_eq!(whole("_Z1fITnDaLi3EEvv"), "void f<3>()");
    assert_eq!(whole("_Z1fIiQ1CIT_EEvv"), "void f<int>()");
    assert_eq!(whole("_Z1fv.intern.56ab"), "f() [clone .intern] [clone .56ab]");
}

/// libstdc++ has thousands of symbols, and is wherever the tests' compiler is.
#[test]
fn a_whole_library_agrees_with_cxxfilt() {
    let ask = |script: &str| {
        let output = Command::new("sh").args(["-c", script]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let list = "nm -Dj $(c++ -print-file-name=libstdc++.so) | grep '^_Z[KNS]' | cut -d@ -f1";
    let (symbols, names) = (ask(list), ask(&format!("{list} | c++filt")));
    assert!(
        names.lines().count() > 1000,
        "it needs g++ and binutils: run scripts/install compilers"
    );
    for (symbol, name) in symbols.lines().zip(names.lines()).filter(|(a, b)| a != b) {
        assert_eq!(whole(symbol), name, "{symbol}");
    }
}

#[test]
fn a_deep_name_is_spelt_on_a_small_stack() {
    let nested = |depth| format!("_Z1f{}i{}", "1aI".repeat(depth), "E".repeat(depth));
    let spell = move || [whole(&nested(4000)), whole(&nested(200_000))];
    let thread = std::thread::Builder::new().stack_size(64 << 10).spawn(spell).unwrap();
    let [deep, absurd] = thread.join().unwrap();
    assert_eq!(deep, format!("f({}int>{})", "a<".repeat(4000), " >".repeat(3999)));
    assert_eq!(absurd, nested(200_000));
}

/// A fiber's stack may lie anywhere. Here it is the top of an array, whose rest must stay as it is.
#[test]
fn a_deep_name_is_spelt_on_a_fiber() {
    const FIBER_BYTES: usize = 32 << 10;
    let symbol = format!("_Z1f{}i{}", "1aI".repeat(200), "E".repeat(200));
    let mut memory = [u128::MAX; (512 << 10) / size_of::<u128>()];
    let (below, fiber) =
        memory.split_last_chunk_mut::<{ FIBER_BYTES / size_of::<u128>() }>().unwrap();
    let spell = || on_own_stack(|| whole(&symbol));
    // SAFETY: `fiber` is aligned to 16 bytes and used for nothing else, and `spell` does not panic.
    let name = unsafe { psm::on_stack(fiber.as_mut_ptr().cast(), FIBER_BYTES, spell) };
    assert!(name.starts_with("f(a<a<"));
    assert!(below.iter().all(|&word| word == u128::MAX));
}

#[test]
fn a_symbol_that_doubles_thirty_times_stays_mangled() {
    let doubling = "0123456789ABCDEFGHIJKLMNOPQRST".chars().map(|n| format!("S_IS{n}_S{n}_E"));
    let symbol = format!("_Z1f1pIiiE{}", doubling.collect::<String>());
    assert_eq!(whole(&symbol[..20]), "f(p<int, int>, p<p<int, int>, p<int, int> >)");
    assert_eq!(whole(&symbol), symbol);
}

#[test]
fn a_name_that_is_copied_from_a_report_matches_its_kernel() {
    let symbol = "_Z1kIZ4mainEUliE_EvPf";
    for text in ["^_Z1k", "k<.*>", "(float*)", "k<main::{lambda(int)#1}>", "k<main::{lam…#1}>"] {
        assert!(symbol_matches(&parse_pattern(text).unwrap(), symbol), "{text}");
    }
    assert!(name_matches(&parse_pattern("f(in…*)").unwrap(), "f(int*)"));
    assert!(!name_matches(&parse_pattern("f(int*)").unwrap(), "f(char*)"));
}

#[test]
fn a_name_that_is_no_regular_expression_matches_itself_and_a_typo_is_refused() {
    for symbol in ["_Z1kPA32_f", "_Z1kIPFviEEvT_", "_Z1kPA_f", "_Z1kIXtl4TileLi16ELi8ELi4EEEEvv"] {
        let name = whole(symbol);
        assert_ne!(name, symbol);
        let pattern = parse_pattern(&name).expect(&name);
        assert!(symbol_matches(&pattern, symbol) && !symbol_matches(&pattern, "_Z1kPf"), "{name}");
    }
    for typo in ["gemm(", "*gemm*", "(*gemm)", "(?<!a)b{2}", "[z-a]"] {
        assert!(parse_pattern(typo).is_err(), "{typo}");
    }
}
