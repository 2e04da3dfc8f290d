//! The backup reader, on the bytes as a file and as the content of a sound zstd frame.

#![no_main]

use unseen::internals::BackupReader;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let framed = [b"unseen backup\n\x01".to_vec(), zstd::encode_all(data, 1).unwrap()].concat();
    for file in [data, &framed] {
        _ = BackupReader::new(file).and_then(BackupReader::verify);
    }
});
