//! Any bytes, as any of a volume's stored objects.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    prefixfs::testing::decode_stored_object(bytes);
});
