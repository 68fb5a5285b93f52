import type { proto } from "tenter/web";

import { useSession } from "../api/session";
import { dollars, duration, indented, whole } from "../format";
import { href } from "../route";
import { Facts, Section } from "../ui/facts";
import { Icon } from "../ui/icon";
import { Patterns, PolicyFacts } from "../ui/policy";
import { LongText } from "../ui/text";

function BudgetFacts({ budget }: { budget: proto.Budget }) {
  const count = (max: number | bigint | undefined) => max !== undefined && whole(max);
  const facts = {
    Tokens: count(budget.maxTokens),
    Cost: budget.maxCostMicroUsd !== undefined && dollars(budget.maxCostMicroUsd),
    "Model calls": count(budget.maxLlmCalls),
    Time: budget.timeoutS !== undefined && duration(budget.timeoutS * 1000),
    Threads: count(budget.maxAgentRuns),
    Delegations: count(budget.maxDelegations),
    "Levels below it": count(budget.maxDepth),
    "Children at once": count(budget.maxParallel),
  };
  return <Facts facts={facts} />;
}

export function ProfileView({ profile }: { profile: proto.Profile }) {
  const { may } = useSession();
  const { name, description, instructions, budget, policy, outputSchema, outputSchemaJson } = profile;
  const list = (names: string[]) => names.length > 0 && <Patterns names={names} />;
  const facts = {
    Kind: `${profile.kind}, with the backend ${profile.backend}`,
    Model: profile.model,
    "Tools offered": list(profile.tools),
    "Delegates to": list(profile.subAgents),
    "Hands off to": list(profile.handoffs),
    Inputs: list(profile.inputs),
    Variables: list(profile.variables),
  };
  return (
    <article class="card stack loose" aria-label="Agent">
      <div class="buttons">
        <h2 class="grow clip">{name}</h2>
        <a class="button" href={href(["runs"], { profile: name })}>
          <Icon name="runs" /> Its runs
        </a>
        {may.start && (
          <>
            <a class="button" href={href(["chat"], { profile: name })}>
              <Icon name="chat" /> Chat with it
            </a>
            <a class="button primary" href={href(["runs", "new"], { profile: name })}>
              <Icon name="plus" /> New run
            </a>
          </>
        )}
      </div>
      {description && <LongText text={description} />}
      <Facts facts={facts} />
      {instructions.trim() && (
        <Section title="Instructions">
          <LongText text={instructions.trim()} isCode />
        </Section>
      )}
      {budget && (
        <Section title="Budget, for it and all below it">
          <BudgetFacts budget={budget} />
        </Section>
      )}
      {policy && (
        <Section title="Policy, for it and all below it">
          <PolicyFacts policy={policy} />
        </Section>
      )}
      {outputSchemaJson && (
        <Section title={`Output schema ${outputSchema}`}>
          <LongText text={indented(outputSchemaJson)} isCode />
        </Section>
      )}
    </article>
  );
}
