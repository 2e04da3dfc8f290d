//! The record decoder, behind checksums that are made to fit.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((&hot_len, parts)) = data.split_first()
        && let Some((hot, cold)) = parts.split_at_checked(hot_len.into())
    {
        unseen::internals::exercise_record(hot, cold);
    }
});
