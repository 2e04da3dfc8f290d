//! The compression of messages, as a call's headers name it.

use std::io::{self, Read};

use http::HeaderMap;
use tonic::Status;
use tonic::metadata::MetadataValue;

pub const ENCODING: &str = "grpc-encoding";
const ACCEPTED: &str = "grpc-accept-encoding";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    fn named(name: &[u8]) -> Option<Self> {
        [Self::Gzip, Self::Zstd].into_iter().find(|one| one.name().as_bytes() == name)
    }

    /// What the caller may have used for its message.
    pub fn of_request(headers: &HeaderMap) -> Result<Option<Self>, Status> {
        let Some(name) = headers.get(ENCODING).filter(|&name| name != "identity") else { return Ok(None) };
        Self::named(name.as_bytes()).map(Some).ok_or_else(|| {
            let mut status = Status::unimplemented(format!("{ENCODING} {name:?} is neither gzip nor zstd"));
            status.metadata_mut().insert(ACCEPTED, MetadataValue::from_static("gzip,zstd,identity"));
            status
        })
    }

    /// Most clients offer gzip unasked, and compressing a reply costs many times what
    /// filtering does. So only a caller that compresses gets it back.
    pub fn for_reply(headers: &HeaderMap) -> Option<Self> {
        Self::named(headers.get(ENCODING)?.as_bytes())?;
        let mut accepted = headers.get(ACCEPTED)?.as_bytes().split(|&byte| byte == b',');
        accepted.find_map(|name| Self::named(name.trim_ascii()))
    }

    pub fn compress(self, message: &[u8]) -> io::Result<Vec<u8>> {
        let mut compressed = Vec::new();
        match self {
            Self::Gzip => {
                flate2::read::GzEncoder::new(message, Default::default()).read_to_end(&mut compressed)?
            }
            Self::Zstd => zstd::stream::read::Encoder::new(message, 0)?.read_to_end(&mut compressed)?,
        };
        Ok(compressed)
    }

    /// Gives at most the first `most` bytes.
    pub fn decompress(self, compressed: &[u8], most: usize) -> io::Result<Vec<u8>> {
        let decoder: Box<dyn Read> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(compressed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(compressed)?),
        };
        let mut message = Vec::new();
        decoder.take(most as u64).read_to_end(&mut message)?;
        Ok(message)
    }
}
