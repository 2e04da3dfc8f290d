//! The servers' codec, which passes each message through as its bytes.
//!
//! prost allocates a string for every id and caps no count: 4 MiB of empty ids
//! would become 48 MiB before we could refuse them. With the bytes in hand, a
//! handler reads its ids in place (see `wire`).

use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{DecodeBuf, EncodeBuf};

use super::status;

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
}

impl<Out, In> tonic::codec::Decoder for Codec<Out, Encoded<In>> {
    type Item = Encoded<In>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Self::Item>, Status> {
        Ok(Some(Encoded::from_bytes(buffer.copy_to_bytes(buffer.remaining()))))
    }
}
