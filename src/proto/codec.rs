//! tonic's codec, with less memory for each stream and a bound on what a message can decode to.

use std::marker::PhantomData;

use bytes::{Buf, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

pub const TOO_MANY_FIELDS: &str = "the message has too many fields and list entries";

/// tonic's default is 8 KiB, which is wasted on the many streams that only wait.
const FIRST_BUFFER_BYTES: usize = 512;
const LARGEST_BATCH_BYTES: usize = 32 << 10;
/// Bounds the buffer reads in decoding one message; a field takes two or three. A size limit is not enough, since an
/// empty list entry is two bytes on the wire and dozens in memory.
const MAX_READS: usize = 2_000_000;

pub struct LeanCodec<Out, In>(PhantomData<(Out, In)>);

impl<Out, In> Default for LeanCodec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> Codec for LeanCodec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out: Message, In> Encoder for LeanCodec<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(&mut self, message: Out, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        // Reserve it all at once, since growing step by step would double a large buffer.
        buffer.reserve(message.encoded_len());
        message.encode_raw(buffer);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(FIRST_BUFFER_BYTES, LARGEST_BATCH_BYTES)
    }
}

impl<Out, In: Message + Default> Decoder for LeanCodec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        let mut counted = CountedReads { buffer, reads: 0 };
        let decoded = In::decode(&mut counted);
        if counted.reads > MAX_READS {
            return Err(Status::resource_exhausted(TOO_MANY_FIELDS));
        }
        decoded.map(Some).map_err(|error| Status::internal(error.to_string()))
    }

    fn buffer_settings(&self) -> BufferSettings {
        BufferSettings::new(FIRST_BUFFER_BYTES, LARGEST_BATCH_BYTES)
    }
}

/// A buffer that seems to end after `MAX_READS`, which is the only way to stop prost.
struct CountedReads<'a, B> {
    buffer: &'a mut B,
    reads: usize,
}

impl<B: Buf> Buf for CountedReads<'_, B> {
    fn remaining(&self) -> usize {
        if self.reads > MAX_READS { 0 } else { self.buffer.remaining() }
    }

    fn chunk(&self) -> &[u8] {
        self.buffer.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.reads += 1;
        self.buffer.advance(count);
    }

    /// Not counted or limited, so that the buffer cannot seem to end in the middle of a varint.
    fn get_u8(&mut self) -> u8 {
        self.buffer.get_u8()
    }

    fn copy_to_bytes(&mut self, length: usize) -> Bytes {
        self.buffer.copy_to_bytes(length)
    }
}
