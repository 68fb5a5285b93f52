import { useState } from "preact/hooks";
import type { Profiles } from "tenter/web";

import { useRequestId } from "../api/request-id";
import { useSession } from "../api/session";
import { idOfStarted } from "../api/starting";
import { useAction } from "../api/use-action";
import { useProfiles } from "../api/use-profiles";
import { go, href, useRoute, useTitle } from "../route";
import { Form, TextField } from "../ui/form";
import { Empty, Loaded, Problem } from "../ui/states";
import { draft, InputsEditor, inputsOf } from "./inputs-editor";
import { defaultSettings, MoreSettings, optionsOf, ProfileFields, type Settings } from "./settings";

export function NewRunPage() {
  const { may } = useSession();
  const profiles = useProfiles();
  useTitle("New run");
  return (
    <div class="page narrow">
      <h1>New run</h1>
      <Loaded load={profiles}>
        {(config) =>
          may.start && config.profiles.length > 0 ? (
            <NewRun config={config} />
          ) : (
            <Empty icon="shield" title="Your token may start no run" />
          )
        }
      </Loaded>
    </div>
  );
}

function NewRun({ config }: { config: Profiles }) {
  const { writer, may } = useSession();
  const action = useAction();
  const once = useRequestId();
  const { query } = useRoute();
  const readBy = (profile: string) => config.profiles.find(({ name }) => name === profile)?.inputs ?? [];
  const [goal, setGoal] = useState("");
  const [settings, setSettings] = useState(() => defaultSettings(config, query.get("profile")));
  const [drafts, setDrafts] = useState(() => readBy(settings.profile).map((name) => draft(name, "")));
  const changeSettings = (changed: Settings) => {
    setSettings(changed);
    if (changed.profile === settings.profile) return;
    const kept = drafts.filter(({ content }) => content !== "");
    const lacking = readBy(changed.profile).filter((name) => !kept.some((one) => one.name === name));
    setDrafts([...kept, ...lacking.map((name) => draft(name, ""))]);
  };
  const start = async () => {
    const options = { ...optionsOf(settings, config, may), inputs: await inputsOf(drafts) };
    const id = await once([goal, settings, drafts], (requestId) =>
      idOfStarted(writer.spawn(goal, { ...options, requestId })),
    );
    go(href(["runs", id]));
  };
  return (
    <Form class="card stack loose" onSubmit={() => action.run(start)}>
      <ProfileFields config={config} settings={settings} onChange={changeSettings} />
      <TextField label="Goal" rows={4} required placeholder="What should it do?" value={goal} onChange={setGoal} />
      <InputsEditor drafts={drafts} onChange={setDrafts} />
      <MoreSettings config={config} settings={settings} onChange={changeSettings} />
      <Problem error={action.error} />
      <div class="buttons end">
        <button class="primary" aria-busy={action.isBusy}>
          Start
        </button>
      </div>
    </Form>
  );
}
