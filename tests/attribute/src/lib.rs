//! Rust's test runner cannot end a test as skipped from deep inside it. The harness needs that on a
//! real GPU, where any of its calls may find that the test needs the software GPU.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Rust's own `#[test]`, with the body passed to `ringtrace_tests::skippable`.
///
/// `#[macro_use(test)] extern crate ringtrace_tests;` makes it the `#[test]` of a whole crate.
#[proc_macro_attribute]
pub fn test(_arguments: TokenStream, function: TokenStream) -> TokenStream {
    let mut signature: Vec<TokenTree> = function.into_iter().collect();
    let body = signature.pop().expect("a function ends with its body");

    let mut closure = tokens("||");
    closure.extend([body]);
    let mut call = tokens("::ringtrace_tests::skippable");
    call.extend([TokenTree::from(Group::new(Delimiter::Parenthesis, closure))]);

    let mut test = tokens("#[::core::prelude::v1::test]");
    test.extend(signature);
    test.extend([TokenTree::from(Group::new(Delimiter::Brace, call))]);
    test
}

fn tokens(code: &str) -> TokenStream {
    code.parse().unwrap()
}
