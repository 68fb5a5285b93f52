import httpx
import pytest
from a2a.client import A2ACardResolver, A2AClientError, AuthInterceptor, CredentialService
from a2a.types import GetExtendedAgentCardRequest, GetTaskRequest, ListTasksRequest
from a2a.utils.errors import TaskNotFoundError
from mcp import MCPError
from support.a2a_client import output, send
from support.mcp_client import REVISIONS, over_http
from support.tenter import SENTENCE, serving

SHOP = "the-token-of-the-shop"
BLOG = "the-token-of-the-blog"


@pytest.fixture(scope="module")
def tenter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    tokens = folder / "tokens.yaml"
    tokens.write_text(
        f"tokens: [{{principal: shop, token: {SHOP}}}, {{principal: blog, token: {BLOG}, profiles: [writer]}}]"
    )
    with serving(folder, "--tokens", tokens) as server:
        yield server


def bearer(token):
    return {"authorization": f"Bearer {token}"}


class ShopCredentials(CredentialService):
    async def get_credentials(self, security_scheme_name, context):
        return SHOP


async def card_at(url, headers=None):
    async with httpx.AsyncClient(headers=headers, trust_env=False) as http:
        return await A2ACardResolver(http, url).get_agent_card()


async def test_the_public_card_does_not_tell_an_agent_from_none(tenter):
    cards = [await card_at(f"{tenter.url}/a2a/{name}") for name in ["writer", "nobody"]]
    for card in cards:
        card.supported_interfaces[0].ClearField("url")
    assert cards[0] == cards[1]


@pytest.mark.parametrize(("name", "profile"), [("", "lead"), ("writer", "writer")])
async def test_the_public_card_tells_the_sdk_how_to_get_the_extended_one(agent, name, profile):
    client = await agent(name, interceptors=[AuthInterceptor(ShopCredentials())])
    card = await client.get_extended_agent_card(GetExtendedAgentCardRequest())
    assert [skill.id for skill in card.skills] == [profile]


async def test_the_public_card_tells_the_sdk_how_to_send_its_token(agent):
    client = await agent("writer", interceptors=[AuthInterceptor(ShopCredentials())])
    assert output(await send(client)) == SENTENCE


async def test_a_token_for_one_agent_finds_its_card_at_the_root(tenter):
    assert (await card_at(tenter.url, bearer(BLOG))).name == "writer"


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_message_with_no_token_is_refused_with_401(agent, streaming):
    with pytest.raises(A2AClientError, match="401"):
        await send(await agent("writer", streaming=streaming))


async def test_a_principal_does_not_see_the_tasks_of_another(agent):
    task = await send(await agent("writer", headers=bearer(SHOP)))
    other = await agent("writer", headers=bearer(BLOG))
    with pytest.raises(TaskNotFoundError):
        await other.get_task(GetTaskRequest(id=task.id))
    assert not (await other.list_tasks(ListTasksRequest())).tasks


@pytest.mark.parametrize("mode", REVISIONS)
async def test_an_mcp_client_has_only_the_tools_of_its_token(tenter, mode):
    async with over_http(tenter, mode, bearer(BLOG)) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["writer"]
        assert (await client.call_tool("writer", {"goal": "Hello"})).content[0].text == SENTENCE
        with pytest.raises(MCPError, match="there is no tool `judge`"):
            await client.call_tool("judge", {"goal": "Hello"})
