//! Any RPC, by its name, over each transport that carries them all.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use prost::bytes::{Buf, BufMut, Bytes};
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::service::interceptor::InterceptedService;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Grpc,
    /// With server-sent events for a stream.
    Json,
    ConnectJson,
    ConnectProto,
    GrpcWeb,
    GrpcWebText,
}

pub fn methods() -> Vec<MethodDescriptor> {
    let pool = DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/descriptor.bin"))[..]).unwrap();
    pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect()
}

/// Sends and takes messages as their bytes.
struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&item);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}

impl Server {
    /// The first message of the answer, as text in which its strings can be found. `request` is proto JSON.
    pub async fn call(&self, transport: Transport, name: &str, request: &str) -> Result<String, Status> {
        let method = methods().into_iter().find(|method| method.name() == name).unwrap();
        let path = format!("/{}/{name}", method.parent_service().full_name());
        let message = DynamicMessage::deserialize(method.input(), &mut serde_json::Deserializer::from_str(request));
        let binary = message.unwrap().encode_to_vec();
        let (content_type, body) = match (transport, method.is_server_streaming()) {
            (Transport::Grpc, _) => return soon(name, self.call_over_grpc(&path, binary)).await,
            (Transport::Json, _) | (Transport::ConnectJson, false) => ("application/json", request.into()),
            (Transport::ConnectProto, false) => ("application/proto", binary),
            (Transport::ConnectJson, true) => ("application/connect+json", framed(request.as_bytes())),
            (Transport::ConnectProto, true) => ("application/connect+proto", framed(&binary)),
            (Transport::GrpcWeb, _) => ("application/grpc-web+proto", framed(&binary)),
            (Transport::GrpcWebText, _) => ("application/grpc-web-text", STANDARD.encode(framed(&binary)).into()),
        };
        let request = self.request("POST", &path).header("content-type", content_type);
        let response = sent(request.header("accept", "text/event-stream").body(body)).await;
        if response.status() != 200 {
            return Err(status_in(&body_of(response).await));
        }
        let message = match response.headers()["content-type"].to_str().unwrap() {
            "application/json" | "application/proto" => response.bytes().await.unwrap().into(),
            "text/event-stream" => Reading::from(response).event().await.unwrap().data.to_string().into(),
            _ => match Reading::from(response).first_frame().await {
                (0, message) => message,
                (0x02, ending) => return Err(status_in(&serde_json::from_slice::<Json>(&ending).unwrap()["error"])),
                (0x80, trailers) => return Err(status_in_trailers(&String::from_utf8(trailers).unwrap())),
                (other, _) => panic!("a frame of the kind {other}"),
            },
        };
        Ok(String::from_utf8_lossy(&message).into_owned())
    }

    async fn call_over_grpc(&self, path: &str, request: Vec<u8>) -> Result<String, Status> {
        let mut client = tonic::client::Grpc::new(InterceptedService::new(self.channel.clone(), self.bearer.clone()));
        client.ready().await.unwrap();
        let response = client.server_streaming(tonic::Request::new(request), path.parse().unwrap(), Raw).await?;
        Ok(String::from_utf8_lossy(&response.into_inner().message().await?.unwrap_or_default()).into_owned())
    }
}

fn status_in_trailers(text: &str) -> Status {
    let lines = text.split_terminator("\r\n").map(|line| line.split_once(':').unwrap());
    Status::from_header_map(&lines.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect())
        .unwrap()
}
