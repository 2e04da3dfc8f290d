//! The servers' codec, which passes each message through as its bytes.
//!
//! prost allocates a string for every id and caps no count: 4 MiB of empty ids
//! would become 48 MiB before we could refuse them. With the bytes in hand, a
//! handler reads its ids in place (see `wire`).

use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{BufferSettings, DecodeBuf, EncodeBuf};

use super::status;

/// tonic allocates a buffer for each request and each reply, by default of 8 KiB. Most need far less,
/// and for a larger one it makes room once it has read the length.
fn small_buffers() -> BufferSettings {
    BufferSettings::new(512, 32 << 10)
}

/// A `T` in protobuf's wire format.
pub struct Encoded<T>(pub Bytes, PhantomData<T>);

impl<T> Encoded<T> {
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Self {
        Self(bytes.into(), PhantomData)
    }
}

impl<T: Message + Default> Encoded<T> {
    pub fn new(message: &T) -> Self {
        Self::from_bytes(message.encode_to_vec())
    }

    /// For messages without a repeated field, which cannot expand.
    pub fn decode(&self) -> Result<T, Status> {
        T::decode(&self.0[..]).map_err(status::malformed)
    }
}

pub struct Codec<Out, In>(PhantomData<(Out, In)>);

impl<Out, In> Default for Codec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Send + 'static, In: Send + 'static> tonic::codec::Codec for Codec<Encoded<Out>, Encoded<In>> {
    type Encode = Encoded<Out>;
    type Decode = Encoded<In>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out, In> tonic::codec::Encoder for Codec<Encoded<Out>, In> {
    type Item = Encoded<Out>;
    type Error = Status;

    fn encode(&mut self, message: Self::Item, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message.0);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        small_buffers()
    }
}

impl<Out, In> tonic::codec::Decoder for Codec<Out, Encoded<In>> {
    type Item = Encoded<In>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Self::Item>, Status> {
        Ok(Some(Encoded::from_bytes(buffer.copy_to_bytes(buffer.remaining()))))
    }

    fn buffer_settings(&self) -> BufferSettings {
        small_buffers()
    }
}
