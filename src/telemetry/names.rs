//! Every span, event, attribute and metric name. `gen_ai.*` follows the OpenTelemetry GenAI conventions, v0.1.0.

pub const INVOKE_AGENT: &str = "invoke_agent";
pub const CHAT: &str = "chat";
pub const EXECUTE_TOOL: &str = "execute_tool";
pub const RUN_STEP: &str = "run_step";

pub const DELEGATE: &str = "delegate";
pub const HANDOFF: &str = "handoff";
pub const QUESTION: &str = "question";
pub const ANSWER: &str = "answer";
pub const FALLBACK: &str = "fallback";
pub const COMPACTED: &str = "compacted";
pub const SKIP: &str = "skip";
pub const ERROR: &str = "error";

pub const OPERATION: &str = "gen_ai.operation.name";
pub const AGENT_NAME: &str = "gen_ai.agent.name";
pub const CONVERSATION_ID: &str = "gen_ai.conversation.id";
pub const PROVIDER: &str = "gen_ai.provider.name";
pub const REQUEST_MODEL: &str = "gen_ai.request.model";
pub const REQUEST_STREAM: &str = "gen_ai.request.stream";
pub const REQUEST_TEMPERATURE: &str = "gen_ai.request.temperature";
pub const REQUEST_MAX_TOKENS: &str = "gen_ai.request.max_tokens";
pub const RESPONSE_ID: &str = "gen_ai.response.id";
pub const RESPONSE_MODEL: &str = "gen_ai.response.model";
pub const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
pub const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub const CACHE_READ_TOKENS: &str = "gen_ai.usage.cache_read.input_tokens";
pub const CACHE_WRITE_TOKENS: &str = "gen_ai.usage.cache_write.input_tokens";
pub const TOKEN_MODALITY: &str = "gen_ai.token.modality";
pub const INPUT_MESSAGES: &str = "gen_ai.input.messages";
pub const OUTPUT_MESSAGES: &str = "gen_ai.output.messages";
pub const TOOL_NAME: &str = "gen_ai.tool.name";
pub const TOOL_CALL_ID: &str = "gen_ai.tool.call.id";
pub const TOOL_ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub const TOOL_RESULT: &str = "gen_ai.tool.call.result";
pub const SERVER_ADDRESS: &str = "server.address";
pub const SERVER_PORT: &str = "server.port";
pub const ERROR_TYPE: &str = "error.type";

pub const RUN_ID: &str = "tenter.run.id";
pub const SOURCE_RUN_ID: &str = "tenter.source.run.id";
pub const REUSED: &str = "tenter.reused";
pub const THREAD_ID: &str = "tenter.thread.id";
pub const PATH: &str = "tenter.path";
pub const KIND: &str = "tenter.kind";
pub const OUTCOME: &str = "tenter.outcome";
pub const ATTEMPTS: &str = "tenter.attempts";
pub const BACKEND: &str = "tenter.backend";
pub const MODEL_ALIAS: &str = "tenter.model.alias";
pub const COMPACTION: &str = "tenter.compaction";
pub const MESSAGES: &str = "tenter.messages";
pub const QUESTION_ID: &str = "tenter.question.id";
pub const STEP_ID: &str = "tenter.step.id";
pub const STEP_STATUS: &str = "tenter.step.status";
pub const COMPONENT: &str = "tenter.component";
pub const ERROR_CATEGORY: &str = "tenter.error.category";
pub const DETAIL: &str = "tenter.detail";
pub const LABEL_PREFIX: &str = "tenter.label.";
pub const COST: &str = "tenter.cost.micro_usd";
pub const QUEUE: &str = "tenter.queue";
pub const PRINCIPAL: &str = "tenter.principal";
pub const PRIORITY: &str = "tenter.priority";
pub const QUOTA_PER: &str = "tenter.quota.per";
pub const QUOTA_LIMIT: &str = "tenter.quota.limit";
pub const QUOTA_REFUSED: &str = "tenter.quota.refused";

pub mod metric {
    pub const CALL_DURATION: &str = "gen_ai.client.inference.duration";
    pub const FIRST_CHUNK: &str = "gen_ai.client.inference.time_to_first_chunk";
    pub const CALL_TOKENS: [&str; 2] =
        ["gen_ai.client.inference.operation.input_tokens", "gen_ai.client.inference.operation.output_tokens"];
    pub const TOKENS: [&str; 4] = [
        "gen_ai.client.inference.usage.input_tokens",
        "gen_ai.client.inference.usage.output_tokens",
        "gen_ai.client.inference.usage.cache_read.input_tokens",
        "gen_ai.client.inference.usage.cache_write.input_tokens",
    ];
    pub const THREAD_DURATION: &str = "gen_ai.invoke_agent.duration";
    pub const THREAD_CALLS: &str = "gen_ai.invoke_agent.inference_calls";
    pub const TOOL_DURATION: &str = "gen_ai.execute_tool.duration";
    pub const COST: &str = "tenter.cost";
    pub const COMMIT_DURATION: &str = "tenter.commit.duration";
    pub const LIVE_THREADS: &str = "tenter.threads.live";
    pub const QUEUE_DEPTH: &str = "tenter.queue.depth";
    pub const QUEUE_WAIT: &str = "tenter.queue.wait";
    pub const QUOTA_REFUSALS: &str = "tenter.quota.refusals";
    pub const QUOTA_UTILIZATION: &str = "tenter.quota.utilization";
    pub const SLEEPING_RUNS: &str = "tenter.runs.sleeping";
    pub const WAKE_DURATION: &str = "tenter.wake.duration";
}
