//! The hand-written protobuf readers, against prost.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    unseen::internals::agree_with_prost(data).unwrap();
});
