//! Sequences of calls with faults and crashes, on each backend.

#![no_main]

#[path = "../../tests/suite/layouts.rs"]
mod layouts;
#[path = "../../tests/suite/fault_sequences/script.rs"]
mod script;

use layouts::Layout;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let layout =
        [Layout::Bare, Layout::Tracked, Layout::Volume, Layout::Volume][usize::from(choice % 4)];
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(script::run(layout, bytes));
});
