import { useMemo } from "preact/hooks";
import type { Profiles } from "tenter/web";

import { withRequestId } from "../api/request-id";
import { useSession } from "../api/session";
import { idOfStarted } from "../api/starting";
import { useAction } from "../api/use-action";
import { useProfiles } from "../api/use-profiles";
import { go, href, useRoute, useTitle } from "../route";
import { Form, TextField } from "../ui/form";
import { Empty, Loaded, Problem } from "../ui/states";
import { useDraft } from "../ui/use-draft";
import { type InputField, inputField, InputsEditor, inputsOf } from "./inputs-editor";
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

/** The fields that have been filled in, and an empty one for each other input that the profile reads. */
function fieldsFor({ profiles }: Profiles, profile: string, fields: InputField[]): InputField[] {
  const kept = fields.filter(({ content }) => content !== "");
  const read = profiles.find(({ name }) => name === profile)?.inputs ?? [];
  const lacking = read.filter((name) => name !== "history" && !kept.some((field) => field.name === name));
  return [...kept, ...lacking.map((name) => inputField(name, ""))];
}

function NewRun({ config }: { config: Profiles }) {
  const { writer, may } = useSession();
  const action = useAction();
  const { query } = useRoute();
  const profile = query.get("profile");
  const empty = useMemo(() => {
    const settings = defaultSettings(config, profile);
    return { goal: "", settings, fields: fieldsFor(config, settings.profile, []) };
  }, [config, profile]);
  const form = useDraft(`run of ${profile ?? ""}`, empty);
  const { goal, settings, fields } = form.value;
  const changeSettings = (changed: Settings) => {
    const isOtherProfile = changed.profile !== settings.profile;
    form.set({ goal, settings: changed, fields: isOtherProfile ? fieldsFor(config, changed.profile, fields) : fields });
  };
  const start = async () => {
    const options = { ...optionsOf(settings, config, may), inputs: await inputsOf(fields) };
    const id = await withRequestId([form.value], (requestId) =>
      idOfStarted(writer.spawn(goal, { ...options, requestId })),
    );
    go(href(["runs", id]));
    form.clear();
  };
  return (
    <Form class="card stack loose" onSubmit={() => action.run(start)}>
      <ProfileFields config={config} settings={settings} onChange={changeSettings} />
      <TextField
        label="Goal"
        rows={4}
        required
        placeholder="What should it do?"
        value={goal}
        onChange={(typed) => form.set({ ...form.value, goal: typed })}
      />
      <InputsEditor fields={fields} onChange={(changed) => form.set({ ...form.value, fields: changed })} />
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
