package tenter;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static tenter.Support.refusal;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import tenter.proto.Budget;
import tenter.proto.Reference;
import tenter.proto.TableSettings;
import tools.jackson.core.type.TypeReference;
import tools.jackson.databind.JsonNode;

class ValuesTest extends ServerTest {
    private static final byte[] DOT =
            Base64.getDecoder().decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7");

    record Sale(String city, Double sold) {}

    @Test
    void tableIsReadByItsSettingsAndComesBackWithThem() throws Exception {
        Server server = serve(WORKERS);
        startJob(server, call -> call.inputs().get("sales").as(new TypeReference<List<Sale>>() {}));
        Client client = connect(server);
        Table table = Table.read(Files.writeString(folder.resolve("sales.CSV"), "city;sold\nOslo;1,250\nRome;\n"))
                .withSettings(TableSettings.newBuilder().setDecimalMark(",").build());

        Result result = client.run(WORK.withInput("sales", table));
        assertThat(result.outputAs(Sale[].class)).containsExactly(new Sale("Oslo", 1.25), new Sale("Rome", null));
        assertThat(client.getValue(result.runId(), "sales")).isEqualTo(table);
    }

    @Test
    void returnedFrameIsATableThatAnotherRunCanReferTo() throws Exception {
        Server server = serve(WORKERS);
        Frame made = new Frame(List.of(
                Frame.Column.of("sold", Arrays.asList(3, 4)), Frame.Column.of("city", Arrays.asList("Oslo", null))));
        startJob(
                server,
                call -> call.inputs().isEmpty() ? made : ((Frame) call.inputs().get("sales")).rows());
        Client client = connect(server);

        Result first = client.run(WORK);
        assertThat(first.outputAs(Table.class).data()).isNotEmpty();
        Reference reference =
                Reference.newBuilder().setRunId(first.runId()).setKey("job").build();
        assertThat(client.run(WORK.withInput("sales", reference)).outputAs(Sale[].class))
                .containsExactly(new Sale("Oslo", 3.0), new Sale(null, 4.0));
    }

    @Test
    void mediaOfSeveralPiecesGoesThroughAWorkerAndBack() throws Exception {
        Server server = serve(WORKERS);
        startJob(server, call -> call.inputs().get("picture"));
        Client client = connect(server);
        byte[] large = Arrays.copyOf(DOT, 5 << 20);
        Media picture = Media.read(Files.write(folder.resolve("dot.gif"), large));

        assertThat(client.run(WORK.withInput("picture", picture)).output())
                .contains(new Media("dot.gif", "image/gif", ByteString.copyFrom(large)));
        Task notAPicture = WORK.withInput("picture", Media.of("", "words".getBytes(UTF_8)));
        assertThat(refusal(() -> client.run(notAPicture)).code()).isEqualTo(Status.Code.INVALID_ARGUMENT);
    }

    @Test
    void jsonAndTextCanBePartOfALargerValue() throws Exception {
        Task task = Task.of("Echo")
                .withProfile("echo")
                .withInput("all", List.of(new Json("{\"a\": 1}"), new Text("b")))
                .withInput("none", null);

        assertThat(connect(serve(SCENARIO)).run(task).outputAs(JsonNode.class))
                .isEqualTo(new Json("{\"all\": [{\"a\": 1}, \"b\"], \"none\": null}").as(JsonNode.class));
    }

    @Test
    void fractionIsNeverCutToFitAnInteger() {
        assertThat(new Json("[3.0, 1e3]").as(int[].class)).containsExactly(3, 1000);
        for (Class<?> type : List.of(int.class, Integer.class, long.class, Long.class)) {
            assertThatIllegalArgumentException()
                    .isThrownBy(() -> new Json("3.5").as(type))
                    .withMessageContaining("not a whole number");
        }
    }

    @Test
    void whatWouldArriveAsSomethingElseIsRefusedAtOnce() {
        Map<Object, String> complaints = Map.of(
                DOT,
                "send a file as a Media",
                Path.of("sales.csv"),
                "send a file as a Media",
                List.of(Media.of("dot.gif", DOT)),
                "a Media cannot be part of a JSON value",
                Budget.getDefaultInstance(),
                "a Budget cannot be part of a JSON value",
                new Frame(List.of()),
                "send a Table",
                new Object(),
                "cannot be written as JSON");

        complaints.forEach((value, complaint) -> assertThatIllegalArgumentException()
                .isThrownBy(() -> WORK.withInput("it", value))
                .withMessageContainingAll("input `it`", complaint));
        assertThatIllegalArgumentException()
                .isThrownBy(() -> Table.read(Path.of("sales.txt")))
                .withMessageContaining("is not a .csv");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> new Text("words").as(Sale.class))
                .withMessageContaining("does not fit");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> Media.of("", DOT).as(String.class))
                .withMessageContaining("a Media cannot be read");
    }
}
