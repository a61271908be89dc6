//! The program that `cargo xtask fuzz` runs. The variable `FUZZ_TARGET` chooses one of [`fuzz::TARGETS`].

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fuzz::Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    fuzz::TARGETS.iter().find(|(known, _)| *known == name).expect("FUZZ_TARGET names a folder of cases").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
