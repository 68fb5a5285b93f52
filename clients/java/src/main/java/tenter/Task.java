package tenter;

import java.util.List;
import java.util.function.Consumer;
import tenter.proto.Budget;
import tenter.proto.Check;
import tenter.proto.HistoryMessage;
import tenter.proto.Names;
import tenter.proto.Policy;
import tenter.proto.Priority;
import tenter.proto.Reference;
import tenter.proto.Risk;
import tenter.proto.SpawnRequest;
import tenter.proto.WhenBusy;
import tools.jackson.core.type.TypeReference;

/** Asks for a new thread. It is immutable, so each {@code with} method returns a copy, and it can be spawned again. */
public final class Task extends StartOptions<Task> {
    private final SpawnRequest request;

    private Task(SpawnRequest request, Shared shared) {
        super(shared);
        this.request = request;
    }

    /** Returns a task with this goal: the work, in words. */
    public static Task of(String goal) {
        return new Task(SpawnRequest.getDefaultInstance(), Shared.DEFAULTS).withGoal(goal);
    }

    /** Replaces the goal. */
    public Task withGoal(String goal) {
        return edit(spawn -> spawn.getAssignmentBuilder().setGoal(goal));
    }

    /** Starts at this profile, and not at the config's root. */
    public Task withProfile(String profile) {
        return edit(spawn -> spawn.setProfile(profile));
    }

    /**
     * Adds an input. It is converted now, as {@link Value} describes. A {@link Reference} copies a value out of an
     * earlier run without downloading it.
     *
     * @throws IllegalArgumentException if the value cannot be sent
     */
    public Task withInput(String name, Object value) {
        try {
            return edit(spawn -> spawn.putInputs(name, Values.toInput(value)));
        } catch (IllegalArgumentException failure) {
            throw new IllegalArgumentException("input `" + name + "`: " + failure.getMessage(), failure);
        }
    }

    /** Says what the work must achieve. Only a review judges that. */
    public Task withCriteria(List<String> criteria) {
        return edit(spawn -> spawn.getAssignmentBuilder().clearCriteria().addAllCriteria(criteria));
    }

    /** Sets the commands that must exit 0 on the finished files. */
    public Task withChecks(List<Check> checks) {
        return edit(spawn -> spawn.getAssignmentBuilder().clearChecks().addAllChecks(checks));
    }

    /** Selects workspaces by the operator's names for them. An empty list selects none, which is not the default. */
    public Task withWorkspaceRoots(List<String> names) {
        return edit(spawn -> spawn.getAssignmentBuilder()
                .setWorkspaceRoots(Names.newBuilder().addAllNames(names)));
    }

    /** Declares how much verification the work needs. */
    public Task withRisk(Risk risk) {
        return edit(spawn -> spawn.getAssignmentBuilder().setRisk(risk));
    }

    /** Asks for a review at any risk. */
    public Task withReview(boolean review) {
        return edit(spawn -> spawn.getAssignmentBuilder().setReview(review));
    }

    /** Sets the conversation so far, which {@link Messages} helps to write. */
    public Task withHistory(List<HistoryMessage> history) {
        return edit(spawn -> spawn.clearHistory().addAllHistory(history));
    }

    /** Names the memory that the run shares with others. */
    public Task withSessionId(String sessionId) {
        return edit(spawn -> spawn.setSessionId(sessionId));
    }

    /** Adds a tag of your own, which {@link Client#listRuns} searches and no model sees. */
    public Task withLabel(String key, String value) {
        return edit(spawn -> spawn.putLabels(key, value));
    }

    /** Makes the thread a child of that working {@code tools} supervisor. */
    public Task withParentThreadId(String threadId) {
        return edit(spawn -> spawn.setParentThreadId(threadId));
    }

    /** Lowers the limits on the thread and all below it. */
    public Task withBudget(Budget budget) {
        return edit(spawn -> spawn.setBudget(budget));
    }

    /** Narrows what the thread and all below it may do. */
    public Task withPolicy(Policy policy) {
        return edit(spawn -> spawn.setPolicy(policy));
    }

    /** Merges a root's change if it ends OK. */
    public Task withAutoAccept(boolean autoAccept) {
        return edit(spawn -> spawn.setAutoAccept(autoAccept));
    }

    /** With {@code PRIORITY_BATCH}, makes the whole run yield to others in the server's queues. */
    public Task withPriority(Priority priority) {
        return edit(spawn -> spawn.setPriority(priority));
    }

    /** Makes the goal the next message of this conversation. {@link Conversation#send} does so too. */
    public Task withConversationId(String conversationId) {
        return edit(spawn -> spawn.setConversationId(conversationId));
    }

    /** Goes on from that run of the conversation and not from its last, to edit or regenerate a message. */
    public Task withAfterRunId(String runId) {
        return edit(spawn -> spawn.setAfterRunId(runId));
    }

    /** Goes on from no run, so that the message replaces the conversation's first. */
    public Task withFromStart(boolean fromStart) {
        return edit(spawn -> spawn.setFromStart(fromStart));
    }

    /** Starts from the user's folder, without the change that earlier runs of the conversation left unmerged. */
    public Task withDiscardChange(boolean discardChange) {
        return edit(spawn -> spawn.setDiscardChange(discardChange));
    }

    /** Says what to do if an earlier run of the conversation has not ended. The default is to queue. */
    public Task withWhenBusy(WhenBusy whenBusy) {
        return edit(spawn -> spawn.setWhenBusy(whenBusy));
    }

    /** Adds a variable, which fills its name in the instructions of the profiles that declare it. */
    public Task withVariable(String name, String value) {
        return edit(spawn -> spawn.putVariables(name, value));
    }

    /** Uses this alias under {@code llm.models} in place of the root's own model. */
    public Task withModel(String alias) {
        return edit(spawn -> spawn.setModel(alias));
    }

    /**
     * Holds the root's answer to the JSON Schema of this type, usually a record. {@link Result#outputAs(Class)} reads
     * it. A property is required unless it is an {@code Optional} or {@code @Nullable}, and
     * {@code @JsonPropertyDescription} describes it to the model.
     */
    public Task withOutput(Class<?> type) {
        return withOutputSchema(Schemas.of(type));
    }

    /** Does the same as {@link #withOutput(Class)} for a generic type. */
    public Task withOutput(TypeReference<?> type) {
        return withOutputSchema(Schemas.of(type.getType()));
    }

    /** Holds the root's answer to this JSON Schema, for what a type cannot say. It replaces that of a type. */
    public Task withOutputSchema(String schema) {
        return edit(spawn -> spawn.setOutputSchema(schema));
    }

    /** Says that someone will {@link Client#answer} questions, so that models are offered {@code ask_user}. */
    public Task withInteractive(boolean interactive) {
        return edit(spawn -> spawn.setInteractive(interactive));
    }

    boolean isTyped() {
        return !request.getOutputSchema().isEmpty();
    }

    /** Tells whether it has a setting that would be wrong for every message of a conversation but one. */
    boolean isForOneMessage() {
        return !request.getAssignment().getGoal().isEmpty()
                || !request.getAfterRunId().isEmpty()
                || request.getFromStart()
                || request.getDiscardChange()
                || request.getHistoryCount() > 0
                || !shared().requestId().isEmpty();
    }

    /** Tells whether it has a setting that a conversation makes itself, or that a reply has no use for. */
    boolean conflictsWithConversation() {
        return shared().reading().wantsLiveOutput()
                || !request.getConversationId().isEmpty();
    }

    SpawnRequest toRequest() {
        // A child cannot ask for it, and has what its root has.
        boolean answersQuestions = shared().reading().onQuestion() != null
                && request.getParentThreadId().isEmpty();
        return request.toBuilder()
                .setRequestId(shared().requestIdOrRandom())
                .setDeltas(shared().reading().wantsLiveOutput())
                .setCancelOnDisconnect(shared().cancelOnDisconnect())
                .setInteractive(request.getInteractive() || answersQuestions)
                .build();
    }

    @Override
    Task withShared(Shared changed) {
        return new Task(request, changed);
    }

    private Task edit(Consumer<SpawnRequest.Builder> change) {
        SpawnRequest.Builder copy = request.toBuilder();
        change.accept(copy);
        return new Task(copy.build(), shared());
    }
}
