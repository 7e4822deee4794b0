//! Fuzzes the parser that the variable `PARSER` names.
#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fn(&[u8]) -> bool> = LazyLock::new(|| {
    let wanted = std::env::var("PARSER").expect("PARSER names the parser");
    let mut targets = parser_properties::targets().into_iter();
    targets.find(|(name, ..)| *name == wanted).expect("a known parser").1
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    CHECK(data);
});
