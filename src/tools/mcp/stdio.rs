//! Passes each line that a server's process prints through `messages`, before the MCP library reads it.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::messages::{self, MAX_MESSAGE_BYTES};

const PIPE_BYTES: usize = 64 << 10;

/// A line that is no JSON-RPC is the server's logging, and is left out. The returned stream ends when `output` does,
/// or at a line that is too long.
pub fn mended(output: impl AsyncRead + Send + Unpin + 'static) -> DuplexStream {
    let (reader, mut writer) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(async move {
        let mut output = BufReader::new(output);
        loop {
            let mut line = Vec::new();
            let read = (&mut output).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await;
            if read.is_err() || !line.ends_with(b"\n") {
                return;
            }
            let mend = move || {
                let line = String::from_utf8_lossy(&line);
                let unreadable = || Some(messages::no_answer(&messages::id_in(&line)?, "its answer is not valid JSON"));
                line.contains("\"jsonrpc\"").then(|| messages::read(&line).or_else(unreadable)).flatten()
            };
            if let Some(message) = crate::util::blocking::if_large(read.unwrap_or(0), mend).await
                && writer.write_all(format!("{message}\n").as_bytes()).await.is_err()
            {
                return;
            }
        }
    });
    reader
}
