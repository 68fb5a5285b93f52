import httpx
import pytest
from a2a.client import A2ACardResolver, AgentCardResolutionError, create_client
from a2a.types import GetExtendedAgentCardRequest
from a2a.utils.errors import UnsupportedOperationError
from support.a2a_client import send


async def card_at(url):
    async with httpx.AsyncClient(trust_env=False) as http:
        return await A2ACardResolver(http, url).get_agent_card()


async def test_the_card_at_the_root_leads_to_the_root_agent(tenter, agent):
    card = await card_at(tenter.url)
    assert (card.name, card.description) == ("lead", "Says whether a report needs action.")
    task = await send(await agent())
    assert tenter.run(task.id)["profile"] == "lead"


async def test_each_agent_has_a_card_that_says_how_to_call_it(tenter):
    card = await card_at(f"{tenter.url}/a2a/writer")
    (way,) = card.supported_interfaces
    assert (way.url, way.protocol_binding, way.protocol_version) == (f"{tenter.url}/a2a/writer", "JSONRPC", "1.0")
    (skill,) = card.skills
    assert (skill.id, skill.description) == ("writer", "Answers in a sentence. It takes `metadata.variables`: reader.")
    assert card.capabilities.streaming
    assert not card.capabilities.push_notifications
    assert not card.security_requirements


async def test_the_card_of_an_agent_with_an_output_schema_offers_only_json(tenter):
    card = await card_at(f"{tenter.url}/a2a/judge")
    assert card.default_output_modes == ["application/json"]


async def test_an_unknown_agent_has_no_card(tenter):
    with pytest.raises(AgentCardResolutionError) as refused:
        await card_at(f"{tenter.url}/a2a/nobody")
    assert refused.value.status_code == 404


async def test_a_server_with_no_tokens_has_no_extended_card(tenter):
    card = await card_at(tenter.url)
    assert not card.capabilities.extended_agent_card
    # The SDK asks only if the card offers one.
    card.capabilities.extended_agent_card = True
    async with await create_client(card) as client:
        with pytest.raises(UnsupportedOperationError):
            await client.get_extended_agent_card(GetExtendedAgentCardRequest())
