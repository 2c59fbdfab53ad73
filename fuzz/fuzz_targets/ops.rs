//! Sequences of calls on each backend, against the reference model.

#![no_main]

#[path = "../../tests/suite/layouts.rs"]
mod layouts;

use std::sync::Arc;

use layouts::Layout;
use prefixfs::{object_store::memory::InMemory, testing::check_against_model};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        for layout in [Layout::Bare, Layout::Tracked, Layout::Volume] {
            check_against_model(&layout.scaled_down(Arc::new(InMemory::new()), 0).await, bytes)
                .await;
        }
    });
});
