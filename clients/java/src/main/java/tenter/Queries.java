package tenter;

import com.google.protobuf.ByteString;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import tenter.proto.ConversationMessage;
import tenter.proto.Event;
import tenter.proto.GetChangeRequest;
import tenter.proto.GetChangeResponse;
import tenter.proto.GetConversationRequest;
import tenter.proto.GetConversationResponse;
import tenter.proto.GetPromptRequest;
import tenter.proto.GetPromptResponse;
import tenter.proto.GetRunRequest;
import tenter.proto.GetRunResponse;
import tenter.proto.GetTableRequest;
import tenter.proto.GetTableResponse;
import tenter.proto.GetUsageRequest;
import tenter.proto.GetUsageResponse;
import tenter.proto.GetValueRequest;
import tenter.proto.GetValueResponse;
import tenter.proto.ListConversationsRequest;
import tenter.proto.ListConversationsResponse;
import tenter.proto.ListPendingRequest;
import tenter.proto.ListPendingResponse;
import tenter.proto.ListProfilesRequest;
import tenter.proto.ListProfilesResponse;
import tenter.proto.ListRunsRequest;
import tenter.proto.ListRunsResponse;
import tenter.proto.Pending;
import tenter.proto.Run;

/** The requests that only read. Each is described where {@link Client} offers it. */
final class Queries {
    private final Rpc rpc;

    Queries(Rpc rpc) {
        this.rpc = rpc;
    }

    GetRunResponse getRun(String runId, int maxThreads) {
        requirePositive("maxThreads", maxThreads);
        GetRunRequest.Builder request =
                GetRunRequest.newBuilder().setRunId(runId).setPageSize(maxThreads);
        GetRunResponse.Builder view = rpc.unary(stub -> stub.getRun(request.build())).toBuilder();
        while (!view.getNextPageToken().isEmpty() && view.getThreadsCount() < maxThreads) {
            request.setPageSize(maxThreads - view.getThreadsCount()).setPageToken(view.getNextPageToken());
            GetRunResponse page = rpc.unary(stub -> stub.getRun(request.build()));
            view.addAllThreads(page.getThreadsList()).setNextPageToken(page.getNextPageToken());
        }
        return view.build();
    }

    Stream<Run> listRuns(ListRunsRequest request) {
        Pages<ListRunsResponse> pages = new Pages<>(
                request.getPageToken(),
                token -> rpc.unary(stub ->
                        stub.listRuns(request.toBuilder().setPageToken(token).build())),
                ListRunsResponse::getNextPageToken);
        return pages.stream(ListRunsResponse::getRunsList);
    }

    Stream<Pending> listPending(ListPendingRequest request) {
        Pages<ListPendingResponse> pages = new Pages<>(
                request.getPageToken(),
                token -> rpc.unary(stub ->
                        stub.listPending(request.toBuilder().setPageToken(token).build())),
                ListPendingResponse::getNextPageToken);
        return pages.stream(ListPendingResponse::getPendingList);
    }

    Stream<tenter.proto.Conversation> listConversations(ListConversationsRequest request) {
        Pages<ListConversationsResponse> pages = new Pages<>(
                request.getPageToken(),
                token -> rpc.unary(stub -> stub.listConversations(
                        request.toBuilder().setPageToken(token).build())),
                ListConversationsResponse::getNextPageToken);
        return pages.stream(ListConversationsResponse::getConversationsList);
    }

    tenter.proto.Conversation getConversation(String conversationId, String principal) {
        GetConversationRequest request = GetConversationRequest.newBuilder()
                .setConversationId(conversationId)
                .setPrincipal(principal)
                .setPageSize(1)
                .build();
        return rpc.unary(stub -> stub.getConversation(request)).getConversation();
    }

    Stream<ConversationMessage> listMessages(GetConversationRequest request) {
        Pages<GetConversationResponse> pages = new Pages<>(
                request.getPageToken(),
                token -> rpc.unary(stub -> stub.getConversation(
                        request.toBuilder().setPageToken(token).build())),
                GetConversationResponse::getNextPageToken);
        return pages.stream(GetConversationResponse::getMessagesList);
    }

    ListProfilesResponse listProfiles() {
        Pages<ListProfilesResponse> pages = new Pages<>(
                "",
                token -> rpc.unary(stub -> stub.listProfiles(
                        ListProfilesRequest.newBuilder().setPageToken(token).build())),
                ListProfilesResponse::getNextPageToken);
        return pages.join((first, next) -> first.toBuilder()
                .addAllProfiles(next.getProfilesList())
                .clearNextPageToken()
                .build());
    }

    GetUsageResponse getUsage(GetUsageRequest request) {
        Pages<GetUsageResponse> pages = new Pages<>(
                request.getPageToken(),
                token -> rpc.unary(stub ->
                        stub.getUsage(request.toBuilder().setPageToken(token).build())),
                GetUsageResponse::getNextPageToken);
        return pages.join((first, next) -> first.toBuilder()
                .addAllRows(next.getRowsList())
                .addAllQuotas(next.getQuotasList())
                .clearNextPageToken()
                .build());
    }

    byte[] getChange(String threadId, GetChangeOptions options) {
        GetChangeRequest request = options.toRequest(threadId);
        List<GetChangeResponse> pieces = rpc.collect(stub -> stub.getChange(request));
        return ByteString.copyFrom(
                        pieces.stream().map(GetChangeResponse::getPatch).toList())
                .toByteArray();
    }

    Value getValue(String runId, String key) {
        GetValueRequest request =
                GetValueRequest.newBuilder().setRunId(runId).setKey(key).build();
        List<GetValueResponse> pieces = rpc.collect(stub -> stub.getValue(request));
        if (pieces.isEmpty()) {
            throw TenterException.unfinished();
        }
        return Values.join(pieces.stream().map(GetValueResponse::getPiece).toList());
    }

    GetTableResponse getTable(String runId, String key, int maxRows) {
        requirePositive("maxRows", maxRows);
        GetTableRequest.Builder request =
                GetTableRequest.newBuilder().setRunId(runId).setKey(key).setPageSize(maxRows);
        GetTableResponse.Builder table = rpc.unary(stub -> stub.getTable(request.build())).toBuilder();
        while (!table.getNextPageToken().isEmpty() && table.getRowsCount() < maxRows) {
            request.setPageSize(maxRows - table.getRowsCount()).setPageToken(table.getNextPageToken());
            GetTableResponse page = rpc.unary(stub -> stub.getTable(request.build()));
            table.addAllRows(page.getRowsList()).setNextPageToken(page.getNextPageToken());
        }
        return table.build();
    }

    Json getPrompt(String runId, long seq) {
        GetPromptRequest request =
                GetPromptRequest.newBuilder().setRunId(runId).setCall(seq).build();
        List<GetPromptResponse> pieces = rpc.collect(stub -> stub.getPrompt(request));
        String document = pieces.stream().map(GetPromptResponse::getJson).collect(Collectors.joining());
        // A proxy may close the stream OK before its last piece.
        if (!JsonCodec.isValid(document)) {
            throw TenterException.unfinished();
        }
        return new Json(document);
    }

    Optional<Value> resolve(tenter.proto.Value value) {
        return switch (value.getKindCase()) {
            case KIND_NOT_SET -> Optional.empty();
            case REFERENCE ->
                Optional.of(getValue(
                        value.getReference().getRunId(), value.getReference().getKey()));
            default -> Optional.of(Values.join(List.of(value)));
        };
    }

    /** Returns the result in an {@code ended} event, with its output in full. */
    Result result(Event ended) {
        return new Result(
                ended, resolve(ended.getEnded().getResult().getOutput()).orElse(null));
    }

    /** A limit is sent as a page size. The server lowers one that is too large, but would take 0 for its default. */
    private static void requirePositive(String name, int limit) {
        if (limit < 1) {
            throw new IllegalArgumentException(name + " must be 1 or more, and is " + limit);
        }
    }
}
