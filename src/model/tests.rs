use std::convert::Infallible;
use std::time::SystemTime;

use bytes::Bytes;
use serde_json::json;

use super::anthropic::MessagesAssembler;
use super::openai::ChatAssembler;
use super::refusals::retry_after;
use super::stream::read_stream;
use super::*;
use crate::util::secrets::Secrets;

const LIMITS: ReplyLimits = ReplyLimits { bytes: 1 << 20, tool_calls: 8, output_tokens: None };

/// The text and the calls, or the error's code.
type Read = Result<(String, Vec<(String, String)>), String>;

async fn read_with(assembler: impl stream::Assemble, pieces: &[&[u8]]) -> Read {
    let mut reply = Reply::new(LIMITS, &|_| {});
    let body = futures::stream::iter(pieces.iter().map(|piece| Ok::<_, Infallible>(Bytes::copy_from_slice(piece))));
    let read = read_stream(body, assembler, &mut reply).await.and_then(|()| reply.check_whole());
    read.map_err(|error| error.failure.code().to_owned())?;
    Ok((reply.text, reply.tool_calls.into_iter().map(|call| (call.name, call.arguments)).collect()))
}

async fn read(pieces: &[&[u8]]) -> Read {
    read_with(ChatAssembler::new(&Secrets::default()), pieces).await
}

async fn read_anthropic(pieces: &[&[u8]]) -> Read {
    read_with(MessagesAssembler::new(&Secrets::default()), pieces).await
}

const ANTHROPIC: &str = r#"event: message_start
data: {"type":"message_start","message":{"id":"m","usage":{"input_tokens":3,"output_tokens":1}}}

data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}

data: {"type":"ping"}

data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Größe"}}

data: {"type":"not_invented_yet","index":0}

data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"now","input":{}}}

data: {"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":""}}

data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":9}}

data: {"type":"message_stop"}

"#;

#[tokio::test]
async fn anthropic_events_give_the_same_result_wherever_they_are_split_and_none_if_cut() {
    let bytes = ANTHROPIC.as_bytes();
    let whole = Ok(("Größe".to_owned(), vec![("now".to_owned(), "{}".to_owned())]));
    for split in 0..bytes.len() {
        assert_eq!(read_anthropic(&[&bytes[..split], &bytes[split..]]).await, whole, "at {split}");
        assert!(read_anthropic(&[&bytes[..split]]).await.is_err(), "cut at {split}");
    }
}

#[tokio::test]
async fn garbled_streams_never_panic_and_never_pass_without_an_ending() {
    let streams = [recording("parallel-tool-calls"), recording("text"), ANTHROPIC.into()];
    for seed in 0..3000 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut bytes = dice.choice(&streams).unwrap().clone();
        for _ in 0..dice.u8(1..4) {
            let at = dice.usize(..bytes.len());
            let other = dice.usize(..bytes.len());
            match dice.u8(..3) {
                0 => bytes[at] = dice.choice(*b"{}[]\":,\n09\xff").unwrap(),
                1 => drop(bytes.drain(at.min(other)..at.max(other))),
                _ => drop(bytes.splice(at..at, bytes[other..bytes.len().min(other + 300)].to_vec())),
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        let has_ending = text.contains("[DONE]") || text.contains("finish_reason\":\"");
        assert!(read(&[&bytes]).await.is_err() || has_ending, "seed {seed}");
        assert!(read_anthropic(&[&bytes]).await.is_err() || text.contains("message_stop"), "seed {seed}");
    }
}

fn recording(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/wire/llama-{name}.sse", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[tokio::test]
async fn recordings_of_a_real_server_give_the_same_result_wherever_they_are_split() {
    let (_, calls) = read(&[&recording("parallel-tool-calls")]).await.unwrap();
    assert!(
        calls.len() == 2
            && calls
                .iter()
                .all(|(name, arguments)| name == "get_weather" && crate::data::parse_json(arguments).is_ok())
    );
    assert_eq!(read(&[&recording("tool-call-cut-by-max-tokens")]).await, Err("truncated".into()));

    for name in [
        "text",
        "json-schema",
        "tool-call",
        "parallel-tool-calls",
        "text-after-tool-result",
        "tool-call-cut-by-max-tokens",
    ] {
        let bytes = recording(name);
        let whole = read(&[&bytes]).await;
        assert!(
            name.contains("cut") || whole.as_ref().is_ok_and(|(text, calls)| !text.is_empty() || !calls.is_empty()),
            "{name}"
        );
        for split in 0..bytes.len() {
            assert_eq!(read(&[&bytes[..split], &bytes[split..]]).await, whole, "{name} at {split}");
            let cut = read(&[&bytes[..split]]).await;
            assert!(cut.is_err() || cut == whole, "{name} cut at {split} passed as {cut:?}");
        }
    }
}

#[tokio::test]
async fn tool_calls_are_told_apart_however_a_server_marks_them() {
    let call = |index: Option<u8>, id: Option<&str>, name: Option<&str>, arguments| {
        let call = json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
        format!("data: {}\n\n", json!({"choices": [{"delta": {"tool_calls": [call]}}]}))
    };
    let a = Some("a");
    let b = Some("b");
    let head = json!("{\"n\":");
    let tail = json!("1}");
    let whole = json!("{\"n\":1}");
    for chunks in [
        vec![
            call(Some(0), a, a, &head),
            call(Some(1), b, b, &head),
            call(Some(0), None, None, &tail),
            call(Some(1), None, None, &tail),
        ],
        vec![call(Some(0), a, a, &whole), call(Some(0), b, b, &head), call(Some(0), Some(""), Some(""), &tail)],
        vec![call(None, a, a, &head), call(None, a, a, &tail), call(None, b, b, &head), call(None, None, None, &tail)],
        vec![call(Some(0), None, a, &whole), call(Some(0), None, b, &json!({"n": 1}))],
        vec![call(Some(0), a, a, &whole), call(Some(1), a, b, &whole)],
    ] {
        let body =
            format!(": comment\n\ndata: {{\"choices\": [], \"id\": \"\"}}\n\n{}data: [DONE]\n\n", chunks.concat());
        let expected = ["a", "b"].map(|name| (name.to_owned(), "{\"n\":1}".to_owned()));
        assert_eq!(read(&[body.as_bytes()]).await.unwrap().1, expected, "{body}");
    }
}

#[tokio::test]
async fn content_may_be_a_list_of_parts() {
    let content = json!([{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "yes"}]);
    let body = format!("data: {}\n\n", json!({"choices": [{"delta": {"content": content}, "finish_reason": "stop"}]}));
    assert_eq!(read(&[body.as_bytes()]).await.unwrap().0, "yes");
}

#[test]
fn retry_after_is_read_in_each_of_its_forms() {
    let wait = |headers: &[(&'static str, &str)]| {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        retry_after(&headers, SystemTime::UNIX_EPOCH).map(|wait| wait.as_millis())
    };
    assert_eq!(wait(&[("retry-after", "2")]), Some(2000));
    assert_eq!(wait(&[("retry-after", "2"), ("retry-after-ms", "250")]), Some(250));
    assert_eq!(wait(&[("retry-after", "Thu, 01 Jan 1970 00:00:03 GMT")]), Some(3000));
    assert_eq!(wait(&[("retry-after", "-1")]), None);
}
