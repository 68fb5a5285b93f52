package tenter;

import static java.util.Objects.requireNonNull;

import io.grpc.ManagedChannel;
import java.time.Duration;
import java.util.Iterator;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;
import tenter.proto.AcceptRequest;
import tenter.proto.AnswerRequest;
import tenter.proto.ApprovalSettled;
import tenter.proto.ApproveRequest;
import tenter.proto.CancelRequest;
import tenter.proto.Change;
import tenter.proto.ConversationMessage;
import tenter.proto.DeleteConversationRequest;
import tenter.proto.DeleteRunRequest;
import tenter.proto.Event;
import tenter.proto.ForkRequest;
import tenter.proto.GetCallerRequest;
import tenter.proto.GetCallerResponse;
import tenter.proto.GetConversationRequest;
import tenter.proto.GetRunResponse;
import tenter.proto.GetTableResponse;
import tenter.proto.GetUsageRequest;
import tenter.proto.GetUsageResponse;
import tenter.proto.ListConversationsRequest;
import tenter.proto.ListPendingRequest;
import tenter.proto.ListProfilesResponse;
import tenter.proto.ListRunsRequest;
import tenter.proto.Pending;
import tenter.proto.Policy;
import tenter.proto.QuestionSettled;
import tenter.proto.RerunRequest;
import tenter.proto.RevertRequest;
import tenter.proto.Run;
import tenter.proto.SetPolicyRequest;
import tenter.proto.SpawnRequest;
import tenter.proto.SteerRequest;
import tenter.proto.Update;
import tenter.proto.WatchRunsRequest;

/**
 * Calls a Tenter server. It is safe for concurrent use, and one is enough for a process.
 *
 * <p>Calls block, and are repeated while the server is away. One that is refused, or whose patience runs out, throws a
 * {@link TenterException}. One whose JVM thread is interrupted, or whose client is closed, throws a
 * {@link CancellationException} and keeps the interrupt status. What the server has begun goes on.
 */
public final class Client implements AutoCloseable {
    private final ManagedChannel channel;
    private final Rpc rpc;
    private final Queries queries;

    /** Makes a client for the server that the environment names. */
    public Client() {
        this(Connection.fromEnvironment());
    }

    /** Makes a client whose patience is one minute. */
    public Client(Connection connection) {
        this(connection, Duration.ofMinutes(1));
    }

    /**
     * Makes a client, which connects on first use.
     *
     * @param patience how long a call keeps trying while the server is away. With zero it tries once.
     * @throws IllegalArgumentException if a setting is not valid, or a TLS file cannot be read
     */
    public Client(Connection connection, Duration patience) {
        if (patience.isNegative()) {
            throw new IllegalArgumentException("the patience cannot be negative");
        }
        Endpoint endpoint = connection.endpoint();
        channel = endpoint.open();
        rpc = new Rpc(channel, endpoint.headers(), patience, new Scope());
        queries = new Queries(rpc);
    }

    /** Starts a thread and waits for its result. */
    public Result run(Task task) {
        try (AgentThread thread = spawn(task)) {
            return thread.result();
        }
    }

    /** Starts a thread, and returns once it exists. The current OpenTelemetry span becomes the parent of a run's. */
    public AgentThread spawn(Task task) {
        SpawnRequest request = task.toRequest();
        return start(stub -> stub.spawn(request), task);
    }

    /**
     * Starts a new run as another was at one of its events, under the config that this source began with. Its events
     * before {@code forked} are copies of the source's.
     */
    public AgentThread fork(String runId, long atSeq, ForkOptions options) {
        ForkRequest request = options.toRequest(runId, atSeq);
        return start(stub -> stub.fork(request), options);
    }

    /**
     * Runs another run's spawn again under today's config. A model call that this source made too gets the recorded
     * answer, which has no deltas.
     */
    public AgentThread rerun(String runId, RerunOptions options) {
        RerunRequest request = options.toRequest(runId);
        return start(stub -> stub.rerun(request), options);
    }

    /** Follows a thread's events: its history, then live. Nothing is sent until it is read. */
    public AgentThread watch(String threadId) {
        return watch(threadId, WatchOptions.defaults());
    }

    /** Follows those updates of a thread that the options select. */
    public AgentThread watch(String threadId, WatchOptions options) {
        Rpc own = rpc.child();
        return new AgentThread(
                this, own, Feed.watching(own, threadId, options), new Responder(this, own.scope(), options.reading()));
    }

    /**
     * Follows the runs that match, as each is spawned, starts, begins or ceases to wait for a person, or ends. No
     * change after this returns is missed, so call {@link #listRuns} afterwards for the past.
     */
    public RunChanges watchRuns(WatchRunsRequest filter) {
        return RunChanges.open(rpc.child(), requireNonNull(filter, "filter"));
    }

    /**
     * Sends a message to a thread, and waits. Returns true once a model has answered it, or false if the thread ends
     * first.
     */
    public boolean steer(String threadId, Steering steering) {
        SteerRequest request = steering.toRequest(threadId);
        Event settled =
                rpc.command(rpc.retries().waitingForRoom(), stub -> stub.steer(request), Event::hasSteerSettled);
        return settled.getSteerSettled().getDelivered();
    }

    /**
     * Stops a thread and all below it, and returns once they have stopped. A thread that has ended keeps its result.
     *
     * @param reason shown in the results. It may be empty.
     */
    public Result cancel(String threadId, String reason) {
        CancelRequest request = CancelRequest.newBuilder()
                .setThreadId(threadId)
                .setReason(reason)
                .build();
        return queries.result(
                rpc.command(rpc.retries(), stub -> stub.cancel(request), event -> Feed.ends(event, threadId)));
    }

    /** Returns the conversation that you name so, which the server makes at its first message. */
    public Conversation conversation(String id) {
        return conversation(id, UnaryOperator.identity());
    }

    /**
     * Returns a conversation each of whose messages starts from the task that {@code defaults} makes of an empty one.
     *
     * @throws IllegalArgumentException if that has a history, a request id or another setting that is for one message
     */
    public Conversation conversation(String id, UnaryOperator<Task> defaults) {
        return new Conversation(this, id, defaults);
    }

    /** Allows the tool call of an {@code approval_requested} event. */
    public ApprovalSettled approve(String approvalId) {
        return decide(approvalId, Decision.allow());
    }

    /**
     * Denies the tool call of an {@code approval_requested} event, and tells the model the reason, if it is not empty.
     */
    public ApprovalSettled deny(String approvalId, String reason) {
        return decide(approvalId, Decision.deny().withReason(reason));
    }

    /** Allows or denies a tool call, with any other arguments, reason and approver that the decision has. */
    public ApprovalSettled decide(String approvalId, Decision decision) {
        ApproveRequest request = decision.toRequest(approvalId);
        return rpc.waking(stub -> stub.approve(request)).getSettled();
    }

    /** Answers the question of a {@code question_asked} event. */
    public QuestionSettled answer(String questionId, String text) {
        AnswerRequest request = AnswerRequest.newBuilder()
                .setQuestionId(questionId)
                .setText(text)
                .build();
        return rpc.waking(stub -> stub.answer(request)).getSettled();
    }

    /**
     * Replaces the thread's own layer of policy, and returns the {@code seq} of the event. An empty one narrows
     * nothing.
     */
    public long setPolicy(String threadId, Policy policy) {
        SetPolicyRequest request = SetPolicyRequest.newBuilder()
                .setThreadId(threadId)
                .setPolicy(policy)
                .build();
        return rpc.waking(stub -> stub.setPolicy(request)).getSeq();
    }

    /** Merges an ended run's change, named by the tree in its result. Look at the state: it may be in conflict. */
    public Change accept(String runId, String tree) {
        AcceptRequest request =
                AcceptRequest.newBuilder().setRunId(runId).setTree(tree).build();
        return rpc.unary(stub -> stub.accept(request)).getChange();
    }

    /**
     * Takes a run's merged change out of the folder again, and keeps the edits that were made there since. Look at the
     * state: after a conflict it is still merged.
     */
    public Change revert(String runId) {
        RevertRequest request = RevertRequest.newBuilder().setRunId(runId).build();
        return rpc.unary(stub -> stub.revert(request)).getChange();
    }

    /** Returns an ended thread's change, as a patch for {@code git apply}. */
    public byte[] getChange(String threadId) {
        return getChange(threadId, GetChangeOptions.defaults());
    }

    /** Returns the part of a thread's change that the options pick. */
    public byte[] getChange(String threadId, GetChangeOptions options) {
        return queries.getChange(threadId, options);
    }

    /** Returns a run and all its threads. Watch after its {@code lastSeq} to miss nothing that this view lacks. */
    public GetRunResponse getRun(String runId) {
        return getRun(runId, Integer.MAX_VALUE);
    }

    /** Returns a run and at most so many of its threads, the root first. */
    public GetRunResponse getRun(String runId, int maxThreads) {
        return queries.getRun(runId, maxThreads);
    }

    /** Returns the runs that match, newest first. Pages are fetched as the stream is read, and it needs no closing. */
    public Stream<Run> listRuns(ListRunsRequest filter) {
        return queries.listRuns(filter);
    }

    /** Returns the approvals and questions that wait, the newest run's first. It pages as {@link #listRuns} does. */
    public Stream<Pending> listPending(ListPendingRequest filter) {
        return queries.listPending(filter);
    }

    /** Returns the conversations, the one with the newest message first. It pages as {@link #listRuns} does. */
    public Stream<tenter.proto.Conversation> listConversations(ListConversationsRequest request) {
        return queries.listConversations(request);
    }

    /** Returns one of the caller's conversations in brief: its last run, and whether it is busy. */
    public tenter.proto.Conversation getConversation(String conversationId) {
        return getConversation(conversationId, "");
    }

    /** Returns that principal's conversation in brief. Another's takes {@code see_all} or {@code control_all}. */
    public tenter.proto.Conversation getConversation(String conversationId, String principal) {
        return queries.getConversation(conversationId, principal);
    }

    /** Returns the messages of a conversation's current branch. It pages as {@link #listRuns} does. */
    public Stream<ConversationMessage> listMessages(GetConversationRequest request) {
        return queries.listMessages(request);
    }

    /**
     * Returns all the profiles that a run can start at, the default one unless the config has several roots, and the
     * workspaces and models that the caller may name in a {@link Task}.
     */
    public ListProfilesResponse listProfiles() {
        return queries.listProfiles();
    }

    /** Returns what runs have used, and what is left of each quota. The rows and quotas of all pages are joined. */
    public GetUsageResponse getUsage(GetUsageRequest filter) {
        return queries.getUsage(filter);
    }

    /** Returns whom the token stands for, and its rights and scopes. */
    public GetCallerResponse getCaller() {
        return rpc.unary(stub -> stub.getCaller(GetCallerRequest.getDefaultInstance()));
    }

    /** Returns the value under a blackboard key, or under the key of a reference in an event. */
    public Value getValue(String runId, String key) {
        return queries.getValue(runId, key);
    }

    /**
     * Returns a stored table's columns and all its rows, as the server reads them from its file. The key is as for
     * {@link #getValue}. Any other kind of value gives {@link Reason#NOT_A_TABLE}.
     */
    public GetTableResponse getTable(String runId, String key) {
        return getTable(runId, key, Integer.MAX_VALUE);
    }

    /** Returns a stored table's columns and at most so many of its rows. Its {@code rowCount} counts them all. */
    public GetTableResponse getTable(String runId, String key, int maxRows) {
        return queries.getTable(runId, key, maxRows);
    }

    /** Returns the request of the {@code llm_call} event with this number, in the shape of Chat Completions. */
    public Json getPrompt(String runId, long seq) {
        return queries.getPrompt(runId, seq);
    }

    /** Converts a value from an event, and fetches one that was too large for the event. An unset one gives none. */
    public Optional<Value> resolve(tenter.proto.Value value) {
        return queries.resolve(value);
    }

    /** Deletes an ended or parked run, and all that it stored. */
    public void deleteRun(String runId) {
        DeleteRunRequest request = DeleteRunRequest.newBuilder().setRunId(runId).build();
        rpc.delete(stub -> stub.deleteRun(request), Reason.RUN_NOT_FOUND);
    }

    /** Deletes every run of one of the caller's conversations. All must have ended. */
    public void deleteConversation(String conversationId) {
        deleteConversation(conversationId, "");
    }

    /** Deletes that principal's conversation. Another's takes {@code control_all}. */
    public void deleteConversation(String conversationId, String principal) {
        DeleteConversationRequest request = DeleteConversationRequest.newBuilder()
                .setConversationId(conversationId)
                .setPrincipal(principal)
                .build();
        rpc.delete(stub -> stub.deleteConversation(request), Reason.CONVERSATION_NOT_FOUND);
    }

    /** Closes the connection, and every thread, reply and watch that uses it. */
    @Override
    public void close() {
        rpc.scope().close();
        channel.shutdown();
    }

    /** Sends a request that starts a thread, and waits for that thread's first event. */
    private AgentThread start(Rpc.Request<Iterator<Update>> request, StartOptions<?> options) {
        Rpc own = rpc.child();
        Responder responder = new Responder(this, own.scope(), options.shared().reading());
        AgentThread thread = new AgentThread(this, own, Feed.starting(own, request, options.shared()), responder);
        try {
            thread.cursor().peek();
            return thread;
        } catch (RuntimeException failure) {
            thread.close();
            throw failure;
        }
    }
}
