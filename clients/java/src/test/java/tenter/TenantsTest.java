package tenter;

import static org.assertj.core.api.Assertions.assertThat;
import static tenter.Support.assertWhole;
import static tenter.Support.readAll;
import static tenter.Support.refusal;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.assertj.core.util.Throwables;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import tenter.proto.GetCallerResponse;
import tenter.proto.GetUsageRequest;
import tenter.proto.GetUsageResponse;
import tenter.proto.QuotaStatus;
import tenter.proto.WatchRunsRequest;

class TenantsTest extends ServerTest {
    private static final String SECRET = "0123456789abcdef";

    private final AtomicInteger asked = new AtomicInteger();
    private final CountDownLatch mayFinish = new CountDownLatch(1);
    private Issuer issuer;
    private Server server;

    @BeforeEach
    void serveTenants() throws Exception {
        issuer = keep(new Issuer());
        server = serve(
                "../tenants",
                "--tokens",
                "../tenants/tokens.yaml",
                "--oidc-issuer",
                issuer.url(),
                "--oidc-audience",
                "tenter");
    }

    @Test
    void tokenComesFromTheCodeOrTheEnvironmentAndHasItsScopes() {
        Connection environment =
                Connection.from(Map.of("TENTER_SERVER", server.url(), "TENTER_TOKEN", "bob-" + SECRET + "\n"));

        assertThat(connect(environment).getCaller())
                .returns("bob", GetCallerResponse::getPrincipal)
                .returns(Map.of("customer", "shop"), GetCallerResponse::getLabelsMap);
        assertThat(connect(environment.withToken("ada-" + SECRET)).getCaller().getPrincipal())
                .isEqualTo("ada");
        assertThat(refusal(connect(environment.withToken(""))::getCaller).reason())
                .isEqualTo(Reason.BAD_TOKEN);
    }

    @Test
    void refusedTokenNeverShows() {
        Member unknown = start(Member.offering(as("wrong"), call -> null));
        Member forbidden = start(Member.offering(as("ada"), call -> null));
        List<TenterException> refusals = List.of(
                refusal(() -> connect(as("wrong")).run(WORK)),
                refusal(unknown::join),
                refusal(() -> connect(as("worker")).run(WORK)),
                refusal(forbidden::join));

        assertThat(refusals)
                .extracting(TenterException::reason)
                .containsExactly(Reason.BAD_TOKEN, Reason.BAD_TOKEN, Reason.NOT_PERMITTED, Reason.NOT_PERMITTED);
        assertThat(refusals.stream().map(Throwables::getStackTrace).toList() + " " + unknown.log() + as("ada")
                        + as("ada").endpoint() + connect(as("ada")))
                .doesNotContain(SECRET);
    }

    @Test
    void watchRunsThrowsARefusalBeforeItReturns() {
        WatchRunsRequest anothers =
                WatchRunsRequest.newBuilder().setPrincipal("bob").build();

        assertThat(refusal(() -> connect(as("ada")).watchRuns(anothers)).reason())
                .isEqualTo(Reason.NOT_PERMITTED);
    }

    @Test
    void usageIsJoinedFromItsPages() {
        Client ada = connect(as("ada"));
        ada.run(forCustomer("a"));
        ada.run(forCustomer("b"));
        GetUsageRequest byCustomer =
                GetUsageRequest.newBuilder().addGroupBy("label.customer").build();

        GetUsageResponse usage =
                ada.getUsage(byCustomer.toBuilder().setPageSize(1).build());
        assertThat(usage).isEqualTo(ada.getUsage(byCustomer));
        assertThat(usage.getRowsList())
                .extracting(row -> row.getGroupOrThrow("label.customer"))
                .containsExactly("a", "b");
        assertThat(usage.getQuotasList()).extracting(QuotaStatus::getValue).contains("a", "b");
        assertThat(usage.getLabelKeysList()).containsExactly("customer");
    }

    @Test
    void conversationOfAnotherPrincipalIsNamedWithIt() {
        connect(as("ada"))
                .conversation("c1", task -> task.withProfile("quick"))
                .send("Hi")
                .result();
        Client audit = connect(as("audit"));

        assertThat(audit.getConversation("c1", "ada").getPrincipal()).isEqualTo("ada");
        assertThat(refusal(() -> audit.getConversation("c1")).reason()).isEqualTo(Reason.CONVERSATION_NOT_FOUND);
        assertThat(refusal(() -> connect(as("bob")).deleteConversation("c1", "ada"))
                        .reason())
                .isEqualTo(Reason.NOT_PERMITTED);
    }

    @Test
    void quotaIsThrownAndNotWaitedFor() {
        connect(as("ada")).run(forCustomer("a"));

        TenterException spent =
                refusal(() -> connect(counting(() -> "ada-" + SECRET)).run(forCustomer("a")));
        assertThat(spent.reason()).isEqualTo(Reason.QUOTA_EXCEEDED);
        assertThat(spent.retryAfter().orElseThrow()).isPositive();
        assertThat(spent.metadata())
                .isEqualTo(Map.of("per", "label.customer", "value", "a", "limit", "max_tokens", "window", "month"));
        assertThat(asked).hasValue(1);
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void streamOutlastsItsTokens(boolean cancelOnDisconnect) {
        attachHeldWorker();
        Connection renewing = counting(() -> {
            // More of them expire than may do so in a row.
            if (asked.get() < 5) {
                return issuer.token(Issuer.BRIEF);
            }
            mayFinish.countDown();
            return issuer.token(Issuer.LASTING);
        });
        AgentThread thread = connect(renewing).spawn(WORK.withCancelOnDisconnect(cancelOnDisconnect));

        assertWhole(readAll(thread));
        assertThat(thread.result().outputAs(String.class)).isEqualTo("oidc:eve");
    }

    @Test
    void callIsRepeatedWithANewTokenWhateverThePatience() {
        Client client = connectWithoutPatience(
                counting(() -> issuer.token(asked.get() % 2 == 1 ? Issuer.EXPIRED : Issuer.LASTING)));

        assertThat(client.getCaller().getPrincipal()).isEqualTo("oidc:eve");
        // The attempt that was refused cannot have deleted it.
        assertThat(refusal(() -> client.deleteConversation("none")).reason()).isEqualTo(Reason.CONVERSATION_NOT_FOUND);
    }

    @Test
    void expiredTokenThatIsNotReplacedIsAnError() throws Exception {
        String stale = issuer.token(Issuer.EXPIRED);
        for (Connection connection : List.of(server.connection().withToken(stale), counting(() -> stale))) {
            assertThat(refusal(connect(connection)::getCaller).reason()).isEqualTo(Reason.TOKEN_EXPIRED);
            assertThat(refusal(() -> connect(connection).run(WORK)).reason()).isEqualTo(Reason.TOKEN_EXPIRED);
            assertThat(refusal(start(Member.offering(connection, call -> null))::join)
                            .reason())
                    .isEqualTo(Reason.TOKEN_EXPIRED);
        }
        assertThat(asked).hasValue(3 * 4);
    }

    @Test
    void tokenSourceThatFailsFailsTheCall() {
        IOException failure = new IOException("no token today");
        Client failing = connect(counting(() -> {
            throw failure;
        }));

        assertThat(refusal(() -> failing.run(WORK))).cause().isSameAs(failure);
        assertThat(asked).hasValue(1);
        assertThat(Throwables.getStackTrace(refusal(connect(counting(() -> "a\n" + SECRET))::getCaller)))
                .contains("printable")
                .doesNotContain(SECRET);
    }

    @Test
    void workerOutlastsItsTokensAndASourceThatFails() throws Exception {
        CountDownLatch hasLastingToken = new CountDownLatch(1);
        Connection renewing = counting(() -> {
            if (asked.get() == 1) {
                throw new IOException("no token today");
            }
            if (asked.get() < 6) {
                return issuer.token(Issuer.BRIEF);
            }
            hasLastingToken.countDown();
            return issuer.token(Issuer.LASTING);
        });
        Member member = start(Member.offering(renewing, call -> "Done."));
        hasLastingToken.await();

        assertThat(connect(as("ada")).run(WORK).outputAs(String.class)).isEqualTo("Done.");
        assertThat(member.log().toString()).contains("no token today");
    }

    private Connection as(String principal) {
        return server.connection().withToken(principal + "-" + SECRET);
    }

    private Connection counting(TokenSource source) {
        return server.connection().withTokenSource(() -> {
            asked.incrementAndGet();
            return source.token();
        });
    }

    private void attachHeldWorker() {
        start(Member.offering(as("worker"), call -> {
            mayFinish.await();
            return call.principal();
        }));
    }

    private static Task forCustomer(String name) {
        return WORK.withProfile("quick").withLabel("customer", name);
    }
}
