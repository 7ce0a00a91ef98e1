//! The `#[test]` attribute of `tests/harness`, which replaces the built-in one.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Passes `#[test(devices)] function` to `harness::register_test!`.
#[proc_macro_attribute]
pub fn test(devices: TokenStream, function: TokenStream) -> TokenStream {
    let mut arguments = TokenStream::from(TokenTree::from(Group::new(Delimiter::Bracket, devices)));
    arguments.extend(function);
    let mut call: TokenStream = "crate::harness::register_test!".parse().expect("a valid path");
    call.extend([TokenTree::from(Group::new(Delimiter::Brace, arguments))]);
    call
}
