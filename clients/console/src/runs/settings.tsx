// What a run is started with, besides its goal and inputs. A new run and a chat both ask for it.
import { type Profiles, type proto, Sandbox, type SpawnOptions } from "tenter/web";

import type { Rights } from "../api/rights";
import { useSession } from "../api/session";
import { variablesOf } from "../api/use-profiles";
import { Checkbox, Select, TextField } from "../ui/form";
import { Icon } from "../ui/icon";
import { parseLabels } from "./labels";

export interface Settings {
  profile: string;
  variables: Record<string, string>;
  workspaces: string[];
  labels: string;
  checks: string;
  ask: string;
  model: string;
  maxCostUsd: string;
  isReadOnly: boolean;
  autoAccept: boolean;
}

export function defaultSettings({ profiles, root, workspaces = [] }: Profiles, profile: string | null): Settings {
  return {
    profile: profile ?? root ?? profiles[0]?.name ?? "",
    variables: {},
    workspaces: workspaces.length === 1 ? workspaces : [],
    labels: "",
    checks: "",
    ask: "",
    model: "",
    maxCostUsd: "",
    isReadOnly: false,
    autoAccept: false,
  };
}

function lines(text: string, separator: RegExp): string[] {
  return text.split(separator).flatMap((line) => line.trim() || []);
}

function microUsd(typed: string): number | undefined {
  const text = typed.replace("$", "").trim();
  if (!text) return undefined;
  // `1,500` could mean either, so a comma counts as a decimal mark only before one or two digits.
  if (!/^(\d+|\d*\.\d+|\d+,\d\d?)$/.test(text)) throw new Error(`“${typed}” is no amount of dollars, such as 0.50.`);
  return Math.round(Number(text.replace(",", ".")) * 1e6);
}

/** Throws if a field cannot be understood. */
export function optionsOf(settings: Settings, config: Profiles, may: Rights): SpawnOptions {
  const { profile, workspaces, model, autoAccept, isReadOnly } = settings;
  if (!may.configure) return { profile, interactive: true };
  const maxCostMicroUsd = microUsd(settings.maxCostUsd);
  const ask = lines(settings.ask, /[\s,]+/);
  const filled = variablesOf(profile, config).flatMap((name) =>
    settings.variables[name] ? [[name, settings.variables[name]] as const] : [],
  );
  return {
    profile,
    model,
    autoAccept,
    interactive: true,
    variables: Object.fromEntries(filled),
    workspaceRoots: config.workspaces?.length ? workspaces : undefined,
    labels: parseLabels(settings.labels),
    checks: lines(settings.checks, /\n/),
    budget: maxCostMicroUsd === undefined ? undefined : { maxCostMicroUsd },
    policy: ask.length > 0 || isReadOnly ? { ask, sandbox: isReadOnly ? Sandbox.READ_ONLY : undefined } : undefined,
  };
}

function aboutProfile(profile: proto.Profile | undefined): string | undefined {
  return profile?.description.slice(0, 300);
}

interface SettingsProps {
  config: Profiles;
  settings: Settings;
  onChange: (settings: Settings) => void;
}

export function ProfileFields({ config, settings, onChange }: SettingsProps) {
  const { may } = useSession();
  const { profile, variables } = settings;
  return (
    <>
      <Select
        label="Profile"
        hint={aboutProfile(config.profiles.find(({ name }) => name === profile))}
        value={profile}
        onChange={(chosen) => onChange({ ...settings, profile: chosen })}
        choices={config.profiles.map(({ name }) => name)}
      />
      {may.configure &&
        variablesOf(profile, config).map((name) => (
          <TextField
            key={name}
            label={name}
            hint="A variable of its instructions. Empty takes the default, if there is one."
            value={Object.hasOwn(variables, name) ? (variables[name] ?? "") : ""}
            onChange={(value) => onChange({ ...settings, variables: { ...variables, [name]: value } })}
          />
        ))}
    </>
  );
}

export function MoreSettings({ config: { workspaces = [], models = [] }, settings, onChange }: SettingsProps) {
  const { may } = useSession();
  if (!may.configure) return null;
  const text = (name: "labels" | "checks" | "ask" | "model" | "maxCostUsd") => ({
    value: settings[name],
    onChange: (value: string) => onChange({ ...settings, [name]: value }),
  });
  const flag = (name: "isReadOnly" | "autoAccept") => ({
    checked: settings[name],
    onChange: (on: boolean) => onChange({ ...settings, [name]: on }),
  });
  const choose = (name: string, on: boolean) =>
    onChange({
      ...settings,
      workspaces: workspaces.filter((one) => (one === name ? on : settings.workspaces.includes(one))),
    });
  const hasFiles = settings.workspaces.length > 0;
  return (
    <>
      {workspaces.length > 0 && (
        <fieldset class="stack tight">
          <legend>Workspaces</legend>
          {workspaces.map((name) => (
            <Checkbox
              key={name}
              label={name}
              checked={settings.workspaces.includes(name)}
              onChange={(on) => choose(name, on)}
            />
          ))}
        </fieldset>
      )}
      <details class="folded">
        <summary>
          <Icon name="chevron" /> More settings
        </summary>
        <div class="stack">
          <TextField
            label="Checks"
            hint="Commands that must pass on the finished files, one to a line."
            rows={1}
            isCode
            {...text("checks")}
          />
          <div class="fields">
            <TextField label="Labels" placeholder="key=value, key=value" {...text("labels")} />
            <TextField label="Ask before these tools" placeholder="shell, *_file" {...text("ask")} />
            <TextField label="Most that it may cost" placeholder="$" {...text("maxCostUsd")} />
            {models.length > 0 && (
              <Select label="Model of the root" {...text("model")} choices={[["", "Its own"], ...models]} />
            )}
          </div>
          {hasFiles && <Checkbox label="Read only" {...flag("isReadOnly")} />}
          {hasFiles && <Checkbox label="Merge its change without asking, if it ends OK" {...flag("autoAccept")} />}
        </div>
      </details>
    </>
  );
}
