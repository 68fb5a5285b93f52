//! Compiles the protos with protox, so that building needs no system protoc.

use std::{env, error::Error, fs, path::PathBuf};

const SERVICES: [&str; 2] = ["tenter/v1/agent_service.proto", "tenter/v1/worker_service.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    // Reflection serves only the public package, comments included.
    let mut public = protox::Compiler::new(["proto"])?;
    public.include_imports(true).include_source_info(true);
    public.open_files(SERVICES)?;
    fs::write(out.join("descriptor.bin"), public.encode_file_descriptor_set())?;
    // Proto JSON needs no comments, and they take megabytes once they are decoded.
    public.include_source_info(false);
    fs::write(out.join("bare_descriptor.bin"), public.encode_file_descriptor_set())?;

    let files = SERVICES.into_iter().chain(["tenter/store/v1/record.proto"]);
    tonic_prost_build::configure()
        .btree_map(".")
        .bytes(".")
        .codec_path("super::Codec")
        // The comments are written for readers of the protos; rustdoc would run their indented parts.
        .disable_comments([".", "tenter.v1.AgentService", "tenter.v1.WorkerService"])
        // Keeps the common events small, since every record is as large as its largest kind.
        .boxed(".tenter.v1.Event.kind.spawned")
        .boxed(".tenter.v1.Event.kind.llm_result")
        .boxed(".tenter.v1.Event.kind.step_ended")
        .boxed(".tenter.v1.Event.kind.policy_set")
        .boxed(".tenter.v1.Event.kind.verifying")
        .boxed(".tenter.v1.Event.kind.verified")
        .boxed(".tenter.v1.Event.kind.compacted")
        .boxed(".tenter.v1.Event.kind.question_asked")
        .boxed(".tenter.store.v1.Record.detail.taken_over")
        .boxed(".tenter.v1.Value.kind.reference")
        .boxed(".tenter.v1.Value.kind.media")
        .boxed(".tenter.v1.Table.settings")
        .boxed(".tenter.store.v1.TranscriptEdit.kind.attach")
        .boxed(".tenter.store.v1.Record.detail.answer")
        .boxed(".tenter.store.v1.Record.detail.birth")
        .boxed(".tenter.store.v1.Record.prompt")
        .boxed(".tenter.store.v1.Record.step_code")
        .boxed(".tenter.store.v1.RecordedPrompt.settings")
        .boxed(".tenter.v1.Ended.result")
        .boxed(".tenter.store.v1.Record.detail.verdict")
        .compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}
