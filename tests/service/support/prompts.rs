//! Reading requests back, and comparing them with what the model got.

use tonic::Status;

use super::*;

impl Log {
    pub fn model_calls(&self) -> Vec<(u64, &LlmCall)> {
        let calls = self.0.iter().filter_map(|event| match &event.kind {
            Some(Kind::LlmCall(call)) => Some((event.seq, call)),
            _ => None,
        });
        calls.collect()
    }

    fn was_cancelled(&self, call: u64) -> bool {
        self.0.iter().any(|event| {
            matches!(&event.kind, Some(Kind::LlmResult(result))
                if result.call == call && result.error.as_ref().is_some_and(|error| error.category == "cancelled"))
        })
    }
}

impl Server {
    pub async fn prompt(&self, run_id: &str, call: u64) -> Result<Json, Status> {
        let mut pieces = self.client().get_prompt(GetPromptRequest { run_id: run_id.into(), call }).await?.into_inner();
        let mut whole = String::new();
        while let Some(piece) = pieces.message().await? {
            assert!(piece.json.len() <= 1 << 20);
            whole.push_str(&piece.json);
        }
        Ok(serde_json::from_str(&whole).unwrap())
    }

    /// The requests of the calls after the event `after_seq` must be just those that `model` got. Returns them in the log's
    /// order.
    pub async fn check_prompts(&self, log: &Log, after_seq: u64, model: &Model) -> Vec<Json> {
        let mut received: Vec<Json> = model.asked().into_iter().map(|asked| comparable(asked.body)).collect();
        let mut prompts = Vec::new();
        for (seq, _) in log.model_calls().into_iter().filter(|(seq, _)| *seq > after_seq) {
            let prompt = self.prompt(log.id(), seq).await.unwrap();
            match received.iter().position(|body| *body == comparable(prompt.clone())) {
                Some(found) => drop(received.remove(found)),
                // A call that is cancelled may not have been sent yet.
                None => assert!(log.was_cancelled(seq), "call {seq} reads {prompt:#}, and none of {received:#?}"),
            }
            prompts.push(prompt);
        }
        assert_eq!(received, [Json::Null; 0], "these were sent and not logged");
        prompts
    }
}

/// What must be equal in a request and its record. The default temperature is not on record, and the other APIs have
/// their own forms of settings and of calls' ids.
fn comparable(mut body: Json) -> Json {
    if usual_api() == "openai" {
        body.as_object_mut().unwrap().retain(|key, _| !key.starts_with("stream") && key != "temperature");
        return body;
    }
    let turn = |message: &Json| {
        let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
        let call = |call: &Json| {
            json!([call["name"], serde_json::from_str::<Json>(call["arguments"].as_str().unwrap()).unwrap()])
        };
        json!([message["role"], message["content"], calls.map(call).collect::<Json>()])
    };
    json!([body["model"], body["tools"], body["messages"].as_array().unwrap().iter().map(turn).collect::<Json>()])
}
