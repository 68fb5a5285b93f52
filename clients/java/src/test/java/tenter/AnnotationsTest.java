package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static tenter.Support.firstOf;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonPropertyDescription;
import java.io.IOException;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import tenter.proto.Event.KindCase;
import tenter.proto.FunctionOffer;
import tenter.proto.ToolOffer;
import tenter.proto.ToolResult;
import tools.jackson.databind.JsonNode;

class AnnotationsTest extends ServerTest {
    @Retention(RetentionPolicy.RUNTIME)
    @Target(ElementType.TYPE_USE)
    @interface Nullable {}

    enum Rounding {
        UP,
        @JsonProperty("down")
        DOWN
    }

    record Term(
            @JsonProperty("the_value") BigDecimal value,
            @Nullable List<Term> parts) {}

    record Sum(
            @JsonPropertyDescription("The first.") long a,
            long b,
            Optional<Map<String, Integer>> weights,
            Optional<Rounding> rounding,
            Optional<JsonNode> extra) {}

    record Count(int words, String goal) {}

    @Test
    void parametersOfAToolAreItsSchemaAndGetItsArguments() throws Exception {
        Object tools = new Object() {
            @WorkerTool(name = "add", description = "Adds.")
            private String sum(
                    Call call,
                    @JsonPropertyDescription("The first.") long a,
                    @JsonProperty("b") int second,
                    Optional<Rounding> rounding,
                    @Nullable Term term) {
                return call.path() + " " + (a + second) + " " + rounding + " " + term;
            }
        };

        assertThat(callAdd(tools, """
                {"type": "object", "additionalProperties": false, "required": ["a", "b"],
                 "properties": {
                   "a": {"type": "integer", "description": "The first."},
                   "b": {"type": "integer"},
                   "rounding": {"type": "string", "enum": ["UP", "down"]},
                   "term": {"$ref": "#/$defs/Term"}},
                 "$defs": {"Term": {"type": "object", "additionalProperties": false, "required": ["the_value"],
                   "properties": {
                     "the_value": {"type": "number"},
                     "parts": {"type": ["array", "null"], "items": {"$ref": "#/$defs/Term"}}}}}}
                """)).isEqualTo("adder 9007199254740995 Optional.empty null");
    }

    @Test
    void loneRecordHoldsAllTheArgumentsAlsoInAnOverride() throws Exception {
        interface Adding {
            @WorkerTool(description = "Adds.")
            long add(Sum sum, Call call);
        }
        Adding tools = (sum, call) -> sum.a() + sum.b();

        assertThat(callAdd(tools, """
                {"type": "object", "additionalProperties": false, "required": ["a", "b"],
                 "properties": {
                   "a": {"type": "integer", "description": "The first."},
                   "b": {"type": "integer"},
                   "weights": {"type": ["object", "null"], "additionalProperties": {"type": "integer"}},
                   "rounding": {"anyOf": [{"type": "null"}, {"type": "string", "enum": ["UP", "down"]}]},
                   "extra": {}}}
                """)).isEqualTo("9007199254740995");
    }

    @Test
    void parametersOfAFunctionAreItsInputsAndARecordIsItsResultSchema() throws Exception {
        Server server = serve(WORKERS);
        start(Worker.builder("pool")
                .connection(server.connection())
                .offer(new Member.Adder())
                .offer(new Object() {
                    @WorkerFunction(name = "job", idempotent = true)
                    Count count(String text, Optional<Integer> times, Optional<Media> picture, Call call) {
                        return new Count(text.split(" ").length * times.orElse(1), text.isEmpty() ? null : call.goal());
                    }
                }));
        Client client = connect(server);
        Task task = WORK.withInput("text", "one two");

        assertThat(client.run(task).outputAs(Count.class)).isEqualTo(new Count(2, "Work"));
        assertThat(client.run(task.withInput("times", 3)).outputAs(Count.class).words())
                .isEqualTo(6);
        assertThat(client.run(WORK).toString()).contains("missing_input", "`text`");
        assertThat(client.run(task.withInput("times", "often")).toString()).contains("bad_input", "`times`");
        assertThat(client.run(task.withInput("picture", "words")).toString())
                .contains("bad_input", "is Text, and not Media");
        assertThat(client.run(task.withInput("text", "")).toString()).contains("result_schema", "goal");
    }

    @Test
    void inputIsFoundByItsKeyOrElseItsKeysLastPart() {
        Value first = new Text("first");
        Value second = new Text("second");

        assertThat(AnnotatedMethod.find("text", Map.of("lead/count.inputs.text", first, "context", second)))
                .contains(first);
        assertThat(AnnotatedMethod.find("text", Map.of("lead/text", first, "text", second)))
                .contains(second);
        assertThatThrownBy(() -> AnnotatedMethod.find("text", Map.of("lead/text", first, "other.text", second)))
                .hasMessageContaining("ambiguous_input");
    }

    @Test
    void whatCannotBeOfferedIsRefusedAtOnce() {
        Object later = new Object() {
            @WorkerFunction
            CompletableFuture<String> later() {
                return new CompletableFuture<>();
            }
        };
        Object look = new Object() {
            @WorkerTool(description = "Looks.")
            void look(Media picture) {}
        };
        Map<String, Consumer<Worker.Builder>> mistakes = Map.of(
                "has no method with", worker -> worker.offer("words"),
                "later: it must wait", worker -> worker.offer(later),
                "look: a Media has no JSON Schema", worker -> worker.offer(look),
                "`add` is offered twice",
                        worker -> worker.offer(new Member.Adder())
                                .tool(ToolOffer.newBuilder().setName("add").build(), call -> 0),
                "at least 1", worker -> worker.maxCalls(0),
                "offers no function", Worker.Builder::build);

        mistakes.forEach((complaint, mistake) -> assertThatIllegalArgumentException()
                .isThrownBy(() -> mistake.accept(Worker.builder("pool")))
                .withMessageContaining(complaint));
    }

    /** Has a model call the tool, asserts which schema it was shown, and returns the tool's output. */
    private String callAdd(Object tools, String schema) throws IOException {
        Server server = serve(WORKERS);
        start(Worker.builder("pool")
                .connection(server.connection())
                .function(FunctionOffer.newBuilder().setName("job").build(), call -> null)
                .offer(tools));
        Client client = connect(server);
        AgentThread thread = client.spawn(Task.of("Add").withProfile("adder"));
        ToolResult result = firstOf(thread, KindCase.TOOL_RESULT).getToolResult();

        JsonNode shown = new Json(lastPrompt(client, thread.id()))
                .as(JsonNode.class)
                .path("tools")
                .valueStream()
                .map(tool -> tool.path("function"))
                .filter(tool -> tool.path("name").asString().equals("add"))
                .findAny()
                .orElseThrow();
        assertThat(shown.path("description").asString()).isEqualTo("Adds.");
        assertThat((Object) shown.path("parameters")).isEqualTo(new Json(schema).as(JsonNode.class));
        return client.resolve(result.getOutput()).orElseThrow().toString();
    }
}
