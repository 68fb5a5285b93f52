//! The floor: makes the same requests and reads the same streams, and parses, stores and forwards nothing.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::task::JoinSet;

static CHUNKS: AtomicUsize = AtomicUsize::new(0);
static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(reqwest::Client::new);
static URL: LazyLock<String> = LazyLock::new(|| variable("OPENAI_BASE_URL") + "/chat/completions");
static WORKER_MODEL: LazyLock<String> = LazyLock::new(|| variable("WORKER_MODEL"));

fn variable(name: &str) -> String {
    std::env::var(name).expect("start peers through compare.py")
}

async fn call(model: &str, tools: &str) {
    post(format!(r#"{{"model":"{model}","stream":true,"messages":[],"tools":[{tools}]}}"#)).await;
}

async fn post(body: impl Into<reqwest::Body>) {
    let mut response = CLIENT.post(&*URL).body(body).send().await.unwrap();
    while response.chunk().await.unwrap().is_some() {
        CHUNKS.fetch_add(1, Relaxed);
    }
}

async fn parent() {
    call("fanout", r#"{"function":{"name":"worker","parameters":{}}}"#).await;
    (0..8).map(|_| call(&WORKER_MODEL, "")).collect::<JoinSet<_>>().join_all().await;
    call("fanout", "").await;
}

fn main() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (_inside, mut live) = (runtime.enter(), JoinSet::new());
    println!("ready");
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let count = |text: &str| text.parse::<usize>().unwrap();
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["fanout", runs, width] => {
                let each = count(runs) / count(width);
                let lane = |_| async move {
                    for _ in 0..each {
                        parent().await;
                    }
                };
                runtime.block_on((0..count(width)).map(lane).collect::<JoinSet<_>>().join_all());
            }
            ["spawn", "parent", runs] => (0..count(runs)).for_each(|_| drop(live.spawn(parent()))),
            ["spawn", _, runs] => (0..count(runs)).for_each(|_| drop(live.spawn(call(&WORKER_MODEL, "")))),
            ["post", file, times] => {
                let body: &'static [u8] = std::fs::read(file).unwrap().leak();
                let times = count(times);
                let posting = runtime.spawn(async move {
                    for _ in 0..times {
                        post(body).await;
                    }
                });
                runtime.block_on(posting).unwrap();
            }
            ["cancel" | "abort"] => live.abort_all(),
            _ => {}
        }
        println!("{}", CHUNKS.load(Relaxed));
    }
}
