// Every generated message, enum and service, under one name.
export * from "./gen/tenter/v1/acceptance_pb.js";
export * from "./gen/tenter/v1/agent_service_pb.js";
export * from "./gen/tenter/v1/conversation_pb.js";
export * from "./gen/tenter/v1/event_pb.js";
export * from "./gen/tenter/v1/policy_pb.js";
export * from "./gen/tenter/v1/tenants_pb.js";
export * from "./gen/tenter/v1/types_pb.js";
export * from "./gen/tenter/v1/worker_service_pb.js";
