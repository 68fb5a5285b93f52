//! A skill: the frontmatter and body of one `SKILL.md`. The doc comments become its published JSON Schema.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::port::Port;
use crate::data::shape::schema_of;
use crate::util::text::first_paragraph;

pub const NAME: &str = "^[a-z][a-z0-9_]*$";

/// Another heading for a section, and the usual one.
const SECTION_ALIASES: [(&str, &str); 4] = [
    ("avoid when", "when not to use"),
    ("interpretation", "interpreting"),
    ("pitfalls", "common mistakes"),
    ("task", "instructions"),
];

/// One component or pipeline.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(title = "SKILL.md", deny_unknown_fields, extend("required" = ["name", "version", "description"]))]
pub struct Skill {
    /// The name of its folder. Names are global across domains.
    #[schemars(regex(pattern = NAME), length(max = 100))]
    pub name: String,
    /// Three numbers, such as 1.0.0.
    #[schemars(regex(pattern = r"^[0-9]+\.[0-9]+\.[0-9]+$"))]
    pub version: String,
    /// What it does. Planners choose by this.
    #[schemars(length(min = 3))]
    pub description: String,
    /// A component is one step; a pipeline is made of steps.
    pub kind: SkillKind,
    /// Default: the body's title.
    pub title: Option<String>,
    /// Planners see the domains that they list, and `core`.
    #[schemars(regex(pattern = NAME))]
    pub domain: String,
    /// Shown by `tenter catalog`.
    pub category: String,
    /// Shown by `tenter catalog`.
    pub tags: Vec<String>,
    /// False hides it from plans, the catalogue and lint.
    pub enabled: bool,
    /// Guidance for a skill that has no body.
    pub llm: Option<Hints>,
    /// Its parameters, by name.
    pub params: IndexMap<String, Param>,
    /// Its input ports, by name.
    pub inputs: IndexMap<String, Port>,
    #[schemars(skip)]
    pub body: String,
    #[schemars(skip)]
    pub work: SkillBody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkillKind {
    Component,
    Pipeline,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Hints {
    pub when_to_use: String,
    pub avoid_when: Option<String>,
    #[serde(default)]
    pub interpretation_focus: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields, extend("required" = ["description"]))]
pub struct Param {
    /// What it means.
    pub description: String,
    /// Shown to planners.
    pub example: Json,
    /// Whether a step must set it. For a code component, the code decides.
    pub required: bool,
    /// Its value when a step does not set it. For a code component, the code decides.
    pub default: Json,
    /// A JSON Schema that its value must fit.
    pub schema: Option<Map<String, Json>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkillBody {
    Component(ComponentSpec),
    Pipeline(PipelineSpec),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ComponentSpec {
    /// `prompt` asks a model with the section `## Instructions`; `code` runs registered code.
    pub runtime: Runtime,
    /// Its output ports, by name. `result` is always there.
    pub outputs: IndexMap<String, Port>,
    /// Only with `runtime: prompt`.
    pub prompt: Option<PromptSettings>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    #[default]
    Code,
    Prompt,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct PromptSettings {
    /// Default: the agent's interpreter model.
    pub model: Option<String>,
    /// Default: the agent's.
    #[schemars(range(min = 0, max = 2))]
    pub temperature: Option<f64>,
    /// Refuses numbers that are not in the step's inputs or parameters. Default true.
    pub grounding: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["steps"]))]
pub struct PipelineSpec {
    /// Its steps.
    #[schemars(length(min = 1, max = 20))]
    pub steps: Vec<Step>,
    /// What it publishes: a name, and `<step>.<port>`.
    pub outputs: IndexMap<String, String>,
    /// Whether plans and other pipelines may use it as a step. Default true.
    pub expose_as_component: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Step {
    #[schemars(regex(pattern = "^[a-z][a-z0-9_]{0,39}$"))]
    pub id: String,
    /// A component or a pipeline.
    pub component: String,
    /// Plain values. In a SKILL.md, `$params.<name>` stands for a parameter of the pipeline.
    #[serde(default)]
    pub params: Map<String, Json>,
    /// For each port, `$inputs.<name>` or `<step>.<port>`.
    #[serde(default)]
    pub inputs: IndexMap<String, String>,
    /// Steps to wait for, besides those that it takes inputs from.
    #[serde(default)]
    pub depends_on: Vec<String>,
    /// Why it is there.
    #[serde(default)]
    pub rationale: String,
}

impl Default for Skill {
    fn default() -> Self {
        Self {
            name: String::new(),
            version: String::new(),
            description: String::new(),
            kind: SkillKind::Component,
            title: None,
            domain: "core".into(),
            category: "other".into(),
            tags: Vec::new(),
            enabled: true,
            llm: None,
            params: IndexMap::new(),
            inputs: IndexMap::new(),
            body: String::new(),
            work: SkillBody::Component(ComponentSpec::default()),
        }
    }
}

impl SkillKind {
    /// The schema of a whole file of this kind: the common fields, and its own.
    pub fn schema(self) -> Json {
        let own = if self == Self::Pipeline { schema_of::<PipelineSpec>() } else { schema_of::<ComponentSpec>() };
        let mut whole = schema_of::<Skill>();
        for (name, rule) in own["properties"].as_object().into_iter().flatten() {
            whole["properties"][name] = rule.clone();
        }
        whole["required"] =
            [&whole, &own].iter().filter_map(|part| part["required"].as_array()).flatten().cloned().collect();
        whole
    }

    /// One schema for editors, which applies the component's or the pipeline's rules depending on `kind`.
    pub fn either_schema() -> Json {
        let [mut component, mut pipeline] = [Self::Component, Self::Pipeline].map(Self::schema);
        let dialect = [&mut component, &mut pipeline]
            .map(|schema| schema.as_object_mut().and_then(|schema| schema.shift_remove("$schema")));
        let is_pipeline = json!({"properties": {"kind": {"const": "pipeline"}}, "required": ["kind"]});
        json!({"$schema": dialect[0], "title": "SKILL.md", "if": is_pipeline, "then": pipeline, "else": component})
    }
}

impl Skill {
    pub fn as_pipeline(&self) -> Option<&PipelineSpec> {
        if let SkillBody::Pipeline(pipeline) = &self.work { Some(pipeline) } else { None }
    }

    pub fn as_prompt(&self) -> Option<&ComponentSpec> {
        if let SkillBody::Component(spec @ ComponentSpec { runtime: Runtime::Prompt, .. }) = &self.work {
            Some(spec)
        } else {
            None
        }
    }

    pub fn title(&self) -> String {
        let in_body =
            || self.body.lines().find_map(|line| line.strip_prefix("# ")).map(|title| title.trim().to_owned());
        let from_name = || {
            self.name
                .replace('_', " ")
                .chars()
                .enumerate()
                .map(|(i, c)| if i == 0 { c.to_ascii_uppercase() } else { c })
                .collect()
        };
        self.title.clone().or_else(in_body).unwrap_or_else(from_name)
    }

    /// The text under the last `## name`, in any letter case. A heading inside a code fence opens no section.
    pub fn section(&self, name: &str) -> Option<String> {
        let mut found: Vec<&str> = Vec::new();
        let mut inside = false;
        let mut fence: Option<&str> = None;
        for line in self.body.lines() {
            let marks = ["```", "~~~"]
                .into_iter()
                .find(|marks| line.trim_start().starts_with(marks) && line.matches(marks).count() == 1);
            fence = if fence.is_none() { marks } else { fence.filter(|open| marks != Some(open)) };
            match line.strip_prefix("## ").filter(|_| fence.is_none()) {
                Some(heading) => {
                    let heading = heading.trim().trim_end_matches('#').trim().to_lowercase();
                    inside = heading == name || SECTION_ALIASES.contains(&(&heading, name));
                    if inside {
                        found.clear();
                    }
                }
                None if inside => found.push(line),
                None => {}
            }
        }
        Some(found.join("\n").trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn when_to_use(&self) -> Option<String> {
        let hinted = || self.llm.as_ref().map(|hints| hints.when_to_use.clone());
        self.section("when to use").map(|text| first_paragraph(&text, 300)).or_else(hinted)
    }

    pub fn avoid_when(&self) -> Option<String> {
        self.section("when not to use")
            .map(|text| first_paragraph(&text, 300))
            .or_else(|| self.llm.as_ref()?.avoid_when.clone())
    }
}
