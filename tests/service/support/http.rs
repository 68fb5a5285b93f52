//! Just enough HTTP/1.1 for a mock, which must be able to misbehave at the level of bytes.

use std::collections::HashMap;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpStream;

pub struct Received {
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub async fn receive(socket: &mut BufReader<TcpStream>) -> Option<Received> {
    let mut line = String::new();
    let mut headers = HashMap::new();
    socket.read_line(&mut line).await.ok()?;
    let target = line.split(' ').nth(1)?.to_owned();
    loop {
        line.clear();
        socket.read_line(&mut line).await.ok()?;
        let Some((name, value)) = line.split_once(':') else { break };
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |length| length.parse()).ok()?];
    socket.read_exact(&mut body).await.ok()?;
    Some(Received { target, headers, body })
}
